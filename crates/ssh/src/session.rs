//! Our end of the long-lived shell.
//!
//! A background task owns the stream and sees every request through to the end of its reply.
//! Callers only exchange messages with it, so they may give up at any point.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use provision_files::printable;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::backlog::{Backlog, SSHD_WINDOW};
use crate::frame::{Frame, Mode, Reply};
use crate::{InputPace, LockBusy, LockRequest, Output, RunError, frame, quote};

const HEARTBEAT_EVERY: Duration = Duration::from_secs(2);
pub(crate) const PIECE: usize = 64 << 10;
const SMALLEST_CHUNK: u64 = 128 << 10;
const LARGEST_CHUNK: u64 = 2 << 20;

struct Request {
    frame: Frame,
    input: Option<mpsc::Receiver<Vec<u8>>>,
    events: mpsc::Sender<Event>,
}

enum Event {
    Stdout(Vec<u8>),
    Finished(Output),
}

pub(crate) struct Session {
    requests: mpsc::Sender<Request>,
    /// Held while a caller waits for its reply, so that a deadline does not run in the queue.
    turn: Mutex<()>,
    progress: Arc<Notify>,
    /// The bytes in a second that the latest upload reached.
    pace: AtomicU64,
    task: AbortHandle,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}

impl Session {
    pub fn new(
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        backlog: Option<Backlog>,
    ) -> Self {
        let (requests, queue) = mpsc::channel(1);
        let progress = Arc::new(Notify::new());
        let moved = progress.clone();
        let task = tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let (outbox, outgoing) = mpsc::channel(1);
            tokio::select! {
                _ = write_frames(writer, outgoing, backlog, &moved) => {}
                _ = serve(reader, queue, outbox, &moved) => {}
            }
        });
        Self { requests, turn: Mutex::new(()), progress, pace: 0.into(), task: task.abort_handle() }
    }

    pub fn is_alive(&self) -> bool {
        !self.requests.is_closed()
    }

    pub fn end(&self) {
        self.task.abort();
    }

    pub async fn ended(&self) {
        self.requests.closed().await;
    }

    pub async fn run(&self, script: &str, deadline: Duration) -> Result<Output, RunError> {
        self.call(Frame::script(Mode::Run, script, None)?, deadline).await
    }

    pub async fn run_with_input(
        &self,
        script: &str,
        pace: InputPace,
        input: impl AsyncRead + Unpin,
        len: impl Into<Option<u64>>,
        deadline: Duration,
    ) -> Result<Output, RunError> {
        let frame = Frame::script(Mode::Input(pace), script, None)?;
        let _turn = self.turn.lock().await;
        let (chunks, receiver) = mpsc::channel(1);
        let mut stdout = Vec::new();
        let work = async {
            tokio::select! {
                output = self.exchange(frame, Some(receiver), &mut stdout) => output,
                Err(error) = send_input(input, len.into(), chunks, &self.progress, &self.pace) => Err(error),
            }
        };
        let output = self.unless_idle(deadline, work).await?;
        Ok(Output { stdout, ..output })
    }

    pub async fn run_streaming(
        &self,
        script: &str,
        mut sink: impl AsyncWrite + Unpin,
        idle: Option<Duration>,
    ) -> Result<Output, RunError> {
        let frame = Frame::script(Mode::Stream, script, None)?;
        let _turn = self.turn.lock().await;
        let work = self.exchange(frame, None, &mut sink);
        match idle {
            Some(limit) => self.unless_idle(limit, work).await,
            None => work.await,
        }
    }

    pub async fn run_locked(
        &self,
        lock: &LockRequest,
        script: &str,
        deadline: Duration,
    ) -> Result<Result<Output, LockBusy>, RunError> {
        let tag = frame::random_id();
        let (wait, holder) = (lock.wait.as_secs_f64(), quote(&lock.holder));
        let script = format!("_r_take_lock {wait:.3} {holder} {tag}\n{script}");
        let frame = Frame::script(Mode::Run, &script, Some(&lock.path))?;
        let output = self.call(frame, deadline.saturating_add(lock.wait)).await?;
        let Some((_, refusal)) = output.stderr.split_once(&tag) else { return Ok(Ok(output)) };
        let (kind, text) = refusal.split_once(' ').unwrap_or((refusal, ""));
        let text = printable(text.trim());
        match kind {
            "busy" if text.is_empty() => Ok(Err(LockBusy { holder: "an unknown holder".into() })),
            "busy" => Ok(Err(LockBusy { holder: text })),
            _ => Err(RunError::Lock(text)),
        }
    }

    pub async fn unlock(&self, deadline: Duration) -> Result<(), RunError> {
        self.call(Frame::unlock(), deadline).await.map(drop)
    }

    async fn call(&self, frame: Frame, deadline: Duration) -> Result<Output, RunError> {
        let _turn = self.turn.lock().await;
        let mut stdout = Vec::new();
        let output = timeout(deadline, self.exchange(frame, None, &mut stdout))
            .await
            .map_err(|_| RunError::Timeout(deadline))??;
        Ok(Output { stdout, ..output })
    }

    async fn exchange(
        &self,
        frame: Frame,
        input: Option<mpsc::Receiver<Vec<u8>>>,
        sink: &mut (impl AsyncWrite + Unpin),
    ) -> Result<Output, RunError> {
        let (events, mut replies) = mpsc::channel(8);
        self.requests.send(Request { frame, input, events }).await.map_err(|_| RunError::Lost)?;
        loop {
            match replies.recv().await.ok_or(RunError::Lost)? {
                Event::Stdout(bytes) => async {
                    sink.write_all(&bytes).await?;
                    sink.flush().await
                }
                .await
                .map_err(|error| RunError::Sink(error.to_string()))?,
                Event::Finished(output) => return Ok(output),
            }
        }
    }

    async fn unless_idle(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<Output, RunError>>,
    ) -> Result<Output, RunError> {
        tokio::select! {
            biased;
            output = work => output,
            () = async { while timeout(limit, self.progress.notified()).await.is_ok() {} } => {
                Err(RunError::Timeout(limit))
            }
        }
    }
}

/// Each chunk costs the host a process or more, but must also arrive before its watchdog loses patience.
/// So a chunk is what the link has been seen to carry in a second.
async fn send_input(
    mut input: impl AsyncRead + Unpin,
    len: Option<u64>,
    chunks: mpsc::Sender<Vec<u8>>,
    progress: &Notify,
    pace: &AtomicU64,
) -> Result<(), RunError> {
    let started = Instant::now();
    let (mut sent, most) = (0, len.unwrap_or(u64::MAX));
    while sent < most {
        // Room is found first, here and in `serve`, so that few chunks are in memory at once.
        let Ok(room) = chunks.reserve().await else { break };
        if sent > SSHD_WINDOW {
            let rate = (sent - SSHD_WINDOW) as f64 / started.elapsed().as_secs_f64();
            pace.store(rate as u64, Relaxed);
        }
        let size = pace.load(Relaxed).clamp(SMALLEST_CHUNK, LARGEST_CHUNK).min(most - sent);
        let mut chunk = frame::chunk_header(size);
        let header = chunk.len();
        chunk.reserve_exact(size as usize);
        let mut part = (&mut input).take(size);
        while part.limit() > 0 {
            // A file copies each read through a buffer of the read's size.
            match (&mut part).take(4 * PIECE as u64).read_buf(&mut chunk).await {
                Ok(0) => {
                    let last = (chunk.len() - header) as u64;
                    if let Some(len) = len {
                        let read = sent + last;
                        return Err(RunError::Input(format!(
                            "it ended after {read} of {len} bytes"
                        )));
                    }
                    // A chunk of nothing would say that the input has ended, ahead of `serve`.
                    if last > 0 {
                        chunk.splice(..header, frame::chunk_header(last));
                        room.send(chunk);
                    }
                    return Ok(());
                }
                Ok(_) => progress.notify_one(),
                Err(error) => return Err(RunError::Input(error.to_string())),
            }
        }
        room.send(chunk);
        sent += size;
    }
    Ok(())
}

/// Writes whole frames, and heartbeats between them, until the stream fails.
async fn write_frames(
    mut writer: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::Receiver<Vec<u8>>,
    mut backlog: Option<Backlog>,
    progress: &Notify,
) -> Option<Infallible> {
    loop {
        match timeout(HEARTBEAT_EVERY, outgoing.recv()).await {
            Ok(frame) => {
                for piece in frame?.chunks(PIECE) {
                    if let Some(backlog) = &mut backlog {
                        backlog.admit(piece.len()).await;
                    }
                    writer.write_all(piece).await.ok()?;
                    progress.notify_one();
                }
            }
            Err(_) => writer.write_all(frame::HEARTBEAT).await.ok()?,
        }
    }
}

/// Serves requests in order until the stream ends.
async fn serve(
    mut reader: impl AsyncRead + Unpin,
    mut queue: mpsc::Receiver<Request>,
    outbox: mpsc::Sender<Vec<u8>>,
    progress: &Notify,
) -> Option<Infallible> {
    let mut buffer = vec![0; PIECE];
    loop {
        let Request { frame: Frame { id, bytes }, input, events } = tokio::select! {
            request = queue.recv() => request?,
            count = reader.read(&mut buffer) => {
                count.ok().filter(|count| *count > 0)?;
                continue;
            }
        };
        if events.is_closed() {
            continue;
        }
        let send = async {
            outbox.send(bytes).await.map_err(drop)?;
            if let Some(mut chunks) = input {
                while let (room, Some(chunk)) =
                    (outbox.reserve().await.map_err(drop)?, chunks.recv().await)
                {
                    room.send(chunk);
                }
                outbox.send(frame::END_OF_INPUT.to_vec()).await.map_err(drop)?;
            }
            Ok(())
        };
        let receive = async {
            let mut reply = Reply::new(id);
            loop {
                let count = reader.read(&mut buffer).await.map_err(drop)?;
                let stdout = reply.push(buffer.get(..count).filter(|_| count > 0).ok_or(())?);
                // A caller that has given up takes no events, and the reply is read all the same.
                if !stdout.is_empty() && events.send(Event::Stdout(stdout)).await.is_ok() {
                    progress.notify_one();
                }
                if let Some(output) = reply.finished() {
                    let _ = events.send(Event::Finished(output)).await;
                    return Ok::<(), ()>(());
                }
            }
        };
        tokio::try_join!(send, receive).ok()?;
    }
}

#[cfg(test)]
mod tests;
