//! What is particular to Windows: named pipes, console events, drive letters and wildcards.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{Read, Write};
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::os::windows::process::CommandExt;
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};
use std::thread::JoinHandle;

use windows_sys::Win32::Storage::FileSystem::PIPE_ACCESS_DUPLEX;
use windows_sys::Win32::System::Console::{
    AttachConsole, CTRL_C_EVENT, FreeConsole, GenerateConsoleCtrlEvent, SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::Pipes::{ConnectNamedPipe, CreateNamedPipeW, PIPE_TYPE_BYTE};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::interruptions::LARGE;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success};

/// Creates a pipe that accepts one client, and returns its path and the thread that runs `serve` for that client.
fn create_named_pipe<T: Send + 'static>(
    name: &str,
    serve: impl FnOnce(File) -> T + Send + 'static,
) -> (String, JoinHandle<T>) {
    let path = format!(r"\\.\pipe\vmaf-{name}-{}", std::process::id());
    let wide_path: Vec<_> = path.encode_utf16().chain([0]).collect();
    // SAFETY: the path is terminated, and nothing else owns the handle.
    let pipe = unsafe {
        File::from_raw_handle(CreateNamedPipeW(
            wide_path.as_ptr(),
            PIPE_ACCESS_DUPLEX,
            PIPE_TYPE_BYTE,
            1,
            4096,
            4096,
            0,
            null(),
        ))
    };
    let thread = std::thread::spawn(move || {
        // SAFETY: the handle is open.
        unsafe { ConnectNamedPipe(pipe.as_raw_handle(), null_mut()) };
        serve(pipe)
    });
    (path, thread)
}

#[test]
fn named_pipes_are_opened_once_as_inputs_and_as_outputs() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let [reference, distorted] = [("reference", false), ("distorted", true)].map(|(name, is_distorted)| {
        create_named_pipe(name, move |mut pipe| {
            pipe.write_all(&SMALL_SCENE.generate_y4m(is_distorted)).and_then(|()| pipe.sync_all())
        })
        .0
    });
    let (output, reader) = create_named_pipe("report", |mut pipe| {
        let mut report = String::new();
        pipe.read_to_string(&mut report).map(|_| report).unwrap()
    });
    assert_success(directory.run(&format!("-r {reference} -d {distorted} --csv -o {output}")));
    assert_eq!(reader.join().unwrap(), assert_success(directory.run("-r ref.y4m -d dis.y4m --csv -o -")));
}

/// Ctrl-C reaches every process of a console, so the run gets its own, to which a second copy of this test attaches.
#[test]
fn ctrl_c_keeps_the_old_report_and_the_scored_frames() {
    const TARGET_VARIABLE: &str = "VMAF_TEST_TARGET";
    if let Ok(process_id) = std::env::var(TARGET_VARIABLE) {
        // SAFETY: the calls change only the console state of this process.
        return unsafe {
            FreeConsole();
            assert_ne!(AttachConsole(process_id.parse().unwrap()), 0);
            SetConsoleCtrlHandler(None, 1);
            assert_ne!(GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0), 0);
        };
    }
    const STATUS_CONTROL_C_EXIT: u32 = 0xc000_013a;
    let directory = TestDirectory::with_scene(LARGE);
    directory.write("log.csv", "old");
    let mut command = directory.create_command("-d - -o log.csv -n --feature psnr --threads 1 --backend cpu");
    command.creation_flags(CREATE_NO_WINDOW).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(&LARGE.generate_y4m_chunks(true)[..=3].concat()).unwrap();
    let mut sender = Command::new(std::env::current_exe().unwrap());
    assert_success(sender.arg("ctrl_c_keeps").env(TARGET_VARIABLE, child.id().to_string()).output().unwrap());
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted by Ctrl-C"));
    assert_eq!(output.status.code(), Some(STATUS_CONTROL_C_EXIT as i32));
    assert_eq!(directory.read("log.csv"), "old");
    assert!(directory.read("log.csv.partial").contains("\n1,"));
}

#[test]
fn a_model_path_may_have_a_drive_letter() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let path = directory.path("absent.json").display().to_string();
    assert_eq!(&path[1..3], r":\");
    let output = directory.create_command("-m").arg(format!("path={path}:name=own")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("{path}: ")));
}

#[test]
fn the_null_device_gets_no_file_and_names_that_differ_in_case_collide() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    assert_success(directory.run("-r ref.y4m -d dis.y4m -o NUL --html nul"));
    assert_eq!(directory.path("").read_dir().unwrap().count(), 2);
    directory.assert_fails("-o report.json --summary REPORT.JSON", 1, &["would both be written"]);
    directory.assert_fails("-o DIS.Y4M", 1, &["would overwrite the input"]);
}

#[test]
fn wildcards_are_expanded() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    assert_eq!(directory.get_frames("-d d*.y4m"), directory.get_frames(""));
}
