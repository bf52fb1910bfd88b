# Copy to .gitlab-ci.yml, and prepare.sh to ci/prepare.sh. Add a nightly pipeline schedule.
variables:
  TOOL_GIT: https://git.example.com/etcdctl-provision.git
  TOOL_REV: put-a-commit-here
  TLS_DIR: pki/prod

default:
  image: rust:1
  cache: {key: "etcdctl-provision-$TOOL_REV", paths: [.tool]}
  before_script:
    - apt-get update -qq && apt-get install -qq jq
    - ci/prepare.sh
    - |
      api() {
        path=$1
        shift
        printf 'PRIVATE-TOKEN: %s' "$API_TOKEN" |
          curl -fsSL -H @- "$@" "$CI_API_V4_URL/projects/$CI_PROJECT_ID/$path"
      }

offline-plan:
  rules:
    - if: $CI_MERGE_REQUEST_IID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID != $CI_MERGE_REQUEST_PROJECT_ID
  timeout: 20m
  variables: {GIT_DEPTH: "0"}
  script:
    - base=$(mktemp -d) && git init -q "$base" && git archive "$CI_MERGE_REQUEST_DIFF_BASE_SHA" | tar -xC "$base"
    - .tool/bin/etcdctl-provision plan --offline --base "$base/cluster.yaml"

plan:
  rules:
    - if: $CI_MERGE_REQUEST_IID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
  environment: {name: etcd-plan, action: prepare}
  artifacts: {paths: [plan.json], expire_in: 30 days}
  script:
    - |
      status=0
      .tool/bin/etcdctl-provision plan --out plan.json --format markdown >plan.md || status=$?
      [ -s plan.md ] || echo "**No plan:** planning failed; see the pipeline." >plan.md
      { echo "<!-- etcd plan -->"; cat plan.md; printf '\nFor commit %s.\n' "$CI_COMMIT_SHA"; } >comment.md
      notes=merge_requests/$CI_MERGE_REQUEST_IID/notes
      id=$(api "$notes?sort=asc&per_page=100" | jq --arg bot "project_${CI_PROJECT_ID}_bot" '
        map(select((.author.username | startswith($bot)) and (.body | startswith("<!-- etcd plan -->"))))
        | .[0].id // empty')
      if [ -n "$id" ]; then
        api "$notes/$id" -X PUT --data-urlencode body@comment.md -o /dev/null
      else
        api "$notes" --data-urlencode body@comment.md -o /dev/null
      fi
      exit "$status"

apply:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: etcd
  resource_group: etcd
  script:
    - |
      request=$(api "repository/commits/$CI_COMMIT_SHA/merge_requests" |
        jq 'map(select(.state == "merged" and .source_project_id == .project_id))[0].iid // empty')
      pipeline=$(api "merge_requests/${request:?no merge request from this project was merged}" |
        jq '.head_pipeline.id // empty')
      job=$(api "pipelines/${pipeline:?it has no pipeline}/jobs?scope=success" |
        jq 'map(select(.name == "plan"))[0].id // empty')
      api "jobs/${job:?it has no plan}/artifacts/plan.json" -o plan.json
    - .tool/bin/etcdctl-provision apply --plan plan.json

drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  environment: {name: etcd, action: verify}
  script:
    - .tool/bin/etcdctl-provision plan --check
