# Copy to .github/workflows/etcd.yml, and prepare.sh to ci/prepare.sh.
name: etcd

on:
  pull_request:
    branches: [main]
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"

env:
  TOOL_GIT: https://git.example.com/etcdctl-provision.git
  TOOL_REV: put-a-commit-here
  TLS_DIR: pki/prod

permissions:
  contents: read

jobs:
  # A fork gets no secrets and cannot comment, so its plan is offline and in the run's summary.
  offline-plan:
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with: {ref: "${{ github.base_ref }}", persist-credentials: false}
      - uses: actions/cache@v4
        with: {path: .tool, key: "etcdctl-provision-${{ env.TOOL_REV }}"}
      - run: ci/prepare.sh
      - uses: actions/checkout@v4
        with: {path: proposed, persist-credentials: false}
      - run: |
          .tool/bin/etcdctl-provision -f proposed/cluster.yaml plan --offline --base cluster.yaml \
            --format markdown >>"$GITHUB_STEP_SUMMARY"

  plan:
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    environment: etcd-plan
    concurrency: {group: "etcd-plan-${{ github.ref }}", cancel-in-progress: true}
    permissions: {contents: read, pull-requests: write}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/cache@v4
        with: {path: .tool, key: "etcdctl-provision-${{ env.TOOL_REV }}"}
      - run: ci/prepare.sh
        env:
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ secrets.SSH_KNOWN_HOSTS }}
      - run: .tool/bin/etcdctl-provision plan --out plan.json --format markdown >plan.md
      - uses: actions/upload-artifact@v4
        with: {name: plan, path: plan.json, overwrite: true}
      - name: Write or update the comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          [ -s plan.md ] || echo "**No plan:** planning failed; see the checks." >plan.md
          { echo "<!-- etcd plan -->"; cat plan.md; printf '\nFor commit %s.\n' "$COMMIT"; } >comment.md
          issues=repos/$GITHUB_REPOSITORY/issues
          ids=$(gh api --paginate "$issues/$NUMBER/comments" --jq '.[]
            | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- etcd plan -->")))
            | .id')
          if [ -n "$ids" ]; then
            gh api --silent -X PATCH "$issues/comments/${ids%%[!0-9]*}" -F body=@comment.md
          else
            gh api --silent "$issues/$NUMBER/comments" -F body=@comment.md
          fi

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: etcd
    concurrency: etcd-apply
    permissions: {contents: read, pull-requests: read, actions: read}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - name: Fetch the plan that was reviewed
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          head=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq '
            map(select(.merged_at and .head.repo.id == .base.repo.id))[0].head.sha // empty')
          run=$(gh run list --workflow etcd.yml --event pull_request --status success \
            --commit "${head:?no pull request from this repository was merged}" \
            --json databaseId --jq '.[0].databaseId // empty')
          gh run download "${run:?the pull request has no plan}" --name plan --dir "$RUNNER_TEMP"
      - uses: actions/cache@v4
        with: {path: .tool, key: "etcdctl-provision-${{ env.TOOL_REV }}"}
      - run: ci/prepare.sh
        env:
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ secrets.SSH_KNOWN_HOSTS }}
          CA_KEY: ${{ secrets.CA_KEY }}
      - run: .tool/bin/etcdctl-provision apply --plan "$RUNNER_TEMP/plan.json"

  drift:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    environment: etcd
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with: {path: .tool, key: "etcdctl-provision-${{ env.TOOL_REV }}"}
      - run: ci/prepare.sh
        env:
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ secrets.SSH_KNOWN_HOSTS }}
      - run: .tool/bin/etcdctl-provision plan --check --format markdown >>"$GITHUB_STEP_SUMMARY"
