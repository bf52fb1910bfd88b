//! What the binary owes to shells, pipes and terminals.

#![cfg(test)]

use std::fs::{self, File};
use std::process::{Command, Output};

const PRODUCT: &str = env!("CARGO_BIN_EXE_etcdctl-provision");

fn product(arguments: &str) -> Command {
    let mut command = Command::new(PRODUCT);
    command.args(arguments.split(' '));
    command
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[test]
fn bash_completes_commands_and_the_other_shells_get_a_script() {
    let complete = r#"eval "$("$0" completions bash)"
        COMP_WORDS=(etcdctl-provision export pat) COMP_CWORD=2
        function=$(complete -p etcdctl-provision | sed 's/.*-F \([^ ]*\).*/\1/')
        "$function" etcdctl-provision pat export; echo "${COMPREPLY[@]}""#;
    assert_eq!(stdout(Command::new("bash").args(["-c", complete, PRODUCT])), "patroni\n");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(stdout(&mut product(&format!("completions {shell}"))).contains("lock-timeout"));
    }
}

#[test]
fn each_command_that_the_man_page_names_has_a_page() {
    let dir = tempfile::tempdir().unwrap();
    stdout(product("man").arg(dir.path().join("man1")));
    let page = stdout(&mut product("man"));
    assert!(page.contains(".TH etcdctl-provision 1"), "{page}");
    let named: Vec<_> = page.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(named.len() > 10, "{page}");
    for name in named {
        let file = dir.path().join(format!("man1/{}.1", name.replace('\\', "")));
        assert!(file.exists(), "{}", file.display());
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for arguments in ["--help", "schema", "man", "completions bash", "export helm --only values"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = product(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]), "{arguments}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_export_to_a_full_disk_fails() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = product("export helm --only values").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to stdout"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let dir = tempfile::tempdir().unwrap();
    stdout(product("init").current_dir(&dir));
    fs::write(dir.path().join("bad.yaml"), "name: [").unwrap();
    for arguments in ["--help", "validate", "validate -f bad.yaml"] {
        let is_coloured = |variables: &[(&str, &str)]| {
            let mut script = Command::new("script");
            script.args(["-qc", &format!("\"$PRODUCT\" {arguments}"), "/dev/null"]);
            script.env_clear().envs([("TERM", "xterm"), ("PRODUCT", PRODUCT)]);
            stdout(script.envs(variables.iter().copied()).current_dir(&dir)).contains('\x1b')
        };
        assert!(is_coloured(&[]) && !is_coloured(&[("NO_COLOR", "1")]), "{arguments}");
    }
}
