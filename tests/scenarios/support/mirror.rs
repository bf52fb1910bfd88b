//! A web server in the hub's namespace that serves one release under upstream's names.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::Result;
use provision_lab::Release;

use super::{Run, World};

pub struct Mirror {
    pub url: String,
    requests: Arc<AtomicUsize>,
}

impl Mirror {
    pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

    pub fn of(world: &World, release: &Release) -> Result<Self> {
        let (name, folder) = (
            format!("etcd-v{}-linux-{}", release.version, Self::ARCH),
            world.lab.home().join("www"),
        );
        let pack = r#"mkdir -p "$1/v$2" && cd "$1/v$2" && ln -s "$4" "$3" &&
            tar -ch "$3" | gzip -1 >"$3.tar.gz" && sha256sum "$3.tar.gz" >SHA256SUMS"#;
        let mut command = world.lab.command("sh");
        command
            .args(["-c", pack, "sh"])
            .arg(&folder)
            .args([&release.version, &name])
            .arg(&release.dir);
        Run::of(&mut command).exits(0);

        let listener = world.lab.in_hub(|| TcpListener::bind("127.0.0.1:0"))??;
        let mirror =
            Self { url: format!("http://{}", listener.local_addr()?), requests: Arc::default() };
        let requests = mirror.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
                requests.fetch_add(1, SeqCst);
                let body =
                    std::fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..])).unwrap();
                let head = format!(
                    "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        Ok(mirror)
    }

    pub fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }
}
