use super::*;

/// The flaws of one file in the home of `ops`, on a host with `ls` and `helm` and without `/gone`.
fn flaws(name: &str, text: &str) -> Vec<String> {
    let path = |text: &str| text.parse::<HostPath>().unwrap();
    let audit_facts = AuditFacts {
        startup: vec![Startup {
            path: path("/home/ops").join(name),
            home: Some(path("/home/ops")),
            text: text.into(),
        }],
        absent: [path("/gone"), path("/home/ops/gone")].into(),
        programs: [(path("/usr/bin"), ["ls".into(), "helm".into()].into())].into(),
        watched_programs: ["kubectl".into(), "helm".into()].into(),
        ..AuditFacts::default()
    };
    let describe = |flaw: Flaw| {
        let remedy = match flaw.statement {
            Some(call) => {
                format!("{:?}{}", call.lines, if call.in_block { " in a block" } else { "" })
            }
            None => "kept".into(),
        };
        format!("{} {}: {remedy}", flaw.line, flaw.what.split(',').next().unwrap())
    };
    Shells::new(&audit_facts, BTreeSet::new(), false).flaws().into_iter().map(describe).collect()
}

#[test]
fn broken_lines_are_found_and_only_whole_statements_are_cleared() {
    for (name, text, expected) in [
        (".bashrc", "ls\nsource <(kubectl completion bash)\n", "2 runs kubectl: 2..=2"),
        (".bashrc", "eval \"$(kubectl completion bash)\" # note", "1 runs kubectl: 1..=1"),
        (".bashrc", "\n. ~/gone", "2 reads /home/ops/gone: 2..=2"),
        (".bashrc", "source \"$HOME/gone\"", "1 reads /home/ops/gone: 1..=1"),
        (".bashrc", "kubectl\nif true; then :; fi\nfi", "1 runs kubectl: 1..=1"),
        (".zshrc", "kubectl\nfor f in ~/.zsh/*.zsh(N); do :; done", "1 runs kubectl: 1..=1"),
        (".bashrc", "fortune -s", "1 runs fortune: 1..=1"),
        (".bashrc", "/gone \\\n  --flag |\n ls\nls", "1 runs /gone: 1..=3"),
        (".bashrc", "if [ -n \"$PS1\" ]; then\n kubectl\nfi", "2 runs kubectl: 2..=2 in a block"),
        (".bashrc", "if [ -n \"$PS1\" ]; then kubectl; fi", "1 runs kubectl: kept"),
        (".bashrc", "A=1; kubectl", "1 runs kubectl: kept"),
        (".bashrc", "case $- in\n *i*) ;;\n *) return;;\nesac\nkubectl", "5 runs kubectl: 5..=5"),
        (".bashrc", "if [ -f x ]; then\n ls\nfi\nf() {\n ls\n}\nkubectl", "7 runs kubectl: 7..=7"),
        (".bashrc", "ls <<EOF\nit's\nEOF\nkubectl", "4 runs kubectl: 4..=4"),
        (".bashrc", "export ETCDCTL_USER=root:pw", "1 exports ETCDCTL_USER: 1..=1"),
        (".bashrc", "export ETCD_NAME=a EDITOR=vi", "1 exports ETCD_NAME: kept"),
        (".profile", "echo hello", "1 prints in a login shell that is not interactive: kept"),
        (".zshrc", "compinit\nsource <(kubectl completion zsh)", "2 runs kubectl: 2..=2"),
        (
            "a.fish",
            "if type -q x\n x\nend\nkubectl completion fish | source",
            "4 runs kubectl: 4..=4",
        ),
        ("a.fish", "set -gx ETCDCTL_API 3", "1 exports ETCDCTL_API: 1..=1"),
        (".cshrc", "if ( -f /gone ) source /gone\nsource /gone", "2 reads /gone: 2..=2"),
        (".cshrc", "setenv ETCDCTL_API 3", "1 exports ETCDCTL_API: 1..=1"),
    ] {
        assert_eq!(flaws(name, text), [expected], "{text}");
    }
}

#[test]
fn lines_that_work_or_are_guarded_are_not() {
    for (name, text) in [
        (".bashrc", "source <(helm completion bash)"),
        (".bashrc", "# kubectl\nalias k=kubectl\ncomplete -F __start_kubectl k"),
        (".bashrc", "command -v kubectl >/dev/null &&\n source <(kubectl completion bash)"),
        (".bashrc", "if [ -f /gone ]; then\n . /gone\nfi"),
        (".bashrc", "[[ -s /gone && -n $A ]] && { ls; . /gone; }"),
        (".bashrc", "if [ -x \"$(command -v kubectl)\" ]; then kubectl; fi"),
        (".bashrc", "type kubectl &>/dev/null || return\nkubectl"),
        (".bashrc", "source <(kubectl completion bash 2>/dev/null)"),
        (".bashrc", "k() {\n kubectl\n}\nfunction j {\n kubectl\n}\nk\nj"),
        (".bashrc", "A='\nkubectl\n'\nB=(\n kubectl\n)\n((n = 1))\nC=$((a + b))"),
        (".bashrc", "case $A in\n kubectl|b) ls ;;\nesac\nfor a in b c; do ls; done"),
        (".bashrc", ". ~/.nvm/nvm.sh\nnvm use 20"),
        (".bashrc", "export PATH=$GOPATH/x:$TOOLS:$PATH\ngopls"),
        (".profile", "[ -t 1 ] && echo hello\necho a >/tmp/a\nA=$(echo b)"),
        (".zshrc", "if (( $+commands[kubectl] )); then\n kubectl\nfi"),
        ("a.fish", "type -q kubectl; and kubectl\nfunction k\n kubectl\nend"),
        (".cshrc", "if ( -e /gone ) then\n source /gone\nendif"),
    ] {
        assert_eq!(flaws(name, text), [""; 0], "{text}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_text_is_read_to_its_end(text in r#"([ \n\\'"`$(){}<>&|;#=2]|if|case|in|kubectl){0,40}"#) {
        for dialect in [Dialect::Bourne, Dialect::Fish, Dialect::Csh] {
            for call in calls::outline(&text, dialect).calls {
                assert!(*call.lines.end() <= text.matches('\n').count() + 1);
            }
        }
    }
}
