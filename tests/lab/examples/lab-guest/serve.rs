//! Answers the host's requests, each on a thread of its own.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use volgrow_lab::Output;
use volgrow_lab::wire::{Action, Request, Response};

pub fn serve(port: &Path) -> io::Result<()> {
    let port = File::options().read(true).write(true).open(port)?;
    writeln!(&port, "ready")?;
    let replies = &Mutex::new(&port);
    thread::scope(|scope| {
        for line in BufReader::new(&port).lines() {
            let Request { id, action } = serde_json::from_str(&line?)?;
            scope.spawn(move || {
                let output = perform(action).unwrap_or_else(|error| Output {
                    status: 1,
                    stderr: error.to_string(),
                    ..Output::default()
                });
                let line = serde_json::to_string(&Response { id, output }).unwrap() + "\n";
                replies.lock().unwrap().write_all(line.as_bytes()).unwrap();
            });
        }
        Ok(())
    })
}

fn perform(action: Action) -> io::Result<Output> {
    match action {
        Action::Run { script, timeout } => run(&script, timeout),
        Action::Read { path } => {
            let stdout = String::from_utf8_lossy(&fs::read(path)?).into();
            Ok(Output {
                stdout,
                ..Output::default()
            })
        }
        Action::Write { path, text } => {
            Path::new(&path)
                .parent()
                .map(fs::create_dir_all)
                .transpose()?;
            fs::write(path, text).map(|()| Output::default())
        }
        Action::WaitForSpace { path, bytes } => {
            let start = Instant::now();
            while rustix::fs::statvfs(&*path).map(|fs| fs.f_blocks * fs.f_frsize)? < bytes {
                thread::sleep((start.elapsed() / 200).max(Duration::from_millis(5)));
            }
            Ok(Output::default())
        }
    }
}

fn run(script: &str, timeout: Duration) -> io::Result<Output> {
    // Files, not pipes: a process left in the background would keep a pipe open.
    let capture = || {
        tempfile::Builder::new()
            .append(true)
            .tempfile_in("/run")
            .map(|file| file.into_file())
    };
    let (stdout, stderr) = (capture()?, capture()?);
    let mut child = Command::new("/bin/bash")
        .args(["-e", "-c", script])
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()?;
    let group = format!("-{}", child.id());
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait()));
    let exit = receiver.recv_timeout(timeout).ok().transpose()?;

    let status = exit.unwrap_or_default();
    let mut output = Output::from(std::process::Output {
        status,
        stdout: contents(&stdout)?,
        stderr: contents(&stderr)?,
    });
    if exit.is_none() {
        Command::new("kill")
            .args(["-KILL", "--", &group])
            .status()?;
        output.status = Output::TIMED_OUT;
    }
    Ok(output)
}

fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}
