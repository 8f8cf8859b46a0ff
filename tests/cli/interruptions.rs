//! Runs that fail, are interrupted, or reach a resource limit.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, Output, Stdio};

use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success};

/// Each frame exceeds the pipe buffer, so its write completes only after the previous frame has been read.
pub const LARGE: Scene = Scene { width: 640, height: 360, chroma: "444", depth: 16, frame_count: 4 };

fn send_signal(name: &str, process: impl std::fmt::Display) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// Runs a shell command line in which `$0` is the binary.
fn run_shell(directory: &TestDirectory, line: &str) -> Output {
    let mut command = Command::new("sh");
    command.current_dir(directory.path("")).env("TMPDIR", directory.path(""));
    command.args(["-c", line, env!("CARGO_BIN_EXE_vmaf")]).output().unwrap()
}

#[track_caller]
fn assert_failure(output: Output, expected_text: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && message.contains(expected_text), "{message}");
}

fn count_files(directory: &TestDirectory) -> usize {
    directory.path("").read_dir().unwrap().count()
}

/// Spawns a run, writes `frame_count` frames to its stdin, and leaves it blocked on the next read.
fn spawn_blocked_run(directory: &TestDirectory, arguments: &str, frame_count: usize) -> Child {
    let mut command =
        directory.create_command(&format!("{arguments} -n --feature psnr --threads 1 --backend cpu"));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child
        .stdin
        .as_ref()
        .unwrap()
        .write_all(&LARGE.generate_y4m_chunks(true)[..=frame_count].concat())
        .unwrap();
    assert!(child.try_wait().unwrap().is_none());
    child
}

/// Waits with stdin still open, so that end of file cannot be what ends the run.
fn wait_for_exit(mut child: Child) -> Output {
    let _stdin = child.stdin.take();
    child.wait_with_output().unwrap()
}

/// Corrupts the marker of frame `frame_index` in `dis.y4m`, so that a run fails after scoring the frames before it.
fn corrupt_frame(directory: &TestDirectory, frame_index: usize) {
    let mut chunks = SMALL_SCENE.generate_y4m_chunks(true);
    chunks[frame_index + 1][0] = b'X';
    directory.write("dis.y4m", chunks.concat());
}

/// Asserts that a run failed and printed where it saved a report, and returns that file's name and contents.
#[track_caller]
fn read_saved_report(directory: &TestDirectory, output: &Output) -> (String, String) {
    let message = String::from_utf8_lossy(&output.stderr);
    let path = message.lines().find_map(|line| line.split_once(" is in ")).expect(&message).1;
    assert!(!output.status.success() && path.contains(".partial"), "{message}");
    (path.into(), directory.read(path))
}

#[test]
fn a_failed_run_keeps_the_old_report_and_the_scored_frames() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    corrupt_frame(&directory, 3);
    directory.write("log", "old");
    directory.assert_fails("--json --precision max --threads 3 -o log", 255, &["log.partial", "frame 3"]);
    assert_eq!(directory.read("log"), "old");
    assert_eq!(directory.read_json("log.partial")["frames"], directory.get_report("--frame_cnt 3")["frames"]);
}

#[test]
fn a_failed_run_keeps_the_scored_frames_for_every_kind_of_output() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    corrupt_frame(&directory, 3);
    let run = |arguments: &str| directory.create_command(arguments).output().unwrap();
    let expected = assert_success(run("--frame_cnt 3 --csv -o -"));
    let fifo = cfg!(unix).then(|| directory.create_fifo("fifo")).map(|_| "fifo");
    for stream in ["-", "/dev/stderr"].into_iter().chain(fifo) {
        let output = run(&format!("--csv -o {stream}"));
        assert_eq!(read_saved_report(&directory, &output).1, expected);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(255), 0));
    }
    for (html_path, expected_suffix) in [("page.html", "page.html.partial"), ("-", ".html.partial")] {
        let (path, html) = read_saved_report(&directory, &run(&format!("--html {html_path}")));
        assert!(path.ends_with(expected_suffix) && html.contains("dis.y4m (3 frames scored)"), "{path}");
    }
    assert!(!directory.path("page.html").exists());

    let (expected_mean, file_count) = (assert_success(run("--frame_cnt 3")), count_files(&directory));
    for arguments in ["-q", "-o /dev/null"] {
        let output = run(arguments);
        assert!(output.stdout.is_empty());
        assert_failure(output, &format!("(3 frames scored):\n  {expected_mean}"));
    }
    assert_eq!(count_files(&directory), file_count);
}

#[test]
fn a_failed_rung_is_in_the_partial_html_report() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    corrupt_frame(&directory, 3);
    let mean = directory.get_report("--frame_cnt 3")["pooled_metrics"]["vmaf"]["mean"].as_f64().unwrap();
    directory.assert_fails("-d ref.y4m -d dis.y4m --html page.html", 255, &["page.html.partial"]);
    let has_mean = |name| directory.read(name).contains(&format!(">{mean:.2}"));
    assert_eq!(["page.html", "page.html.partial"].map(has_mean), [false, true]);
}

#[test]
fn no_partial_report_is_overwritten_and_the_largest_keeps_the_name() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    for format in ["csv", "sub", "xml", "json"] {
        let fail_at = |frame_index, expected_suffix: &str, expected_text: &str| {
            corrupt_frame(&directory, frame_index);
            let output = directory.create_command(&format!("-o log.{format}")).output().unwrap();
            let (path, report) = read_saved_report(&directory, &output);
            assert_eq!(path, format!("log.{format}.partial{expected_suffix}"));
            assert_failure(output, expected_text);
            report
        };
        let medium = fail_at(2, "", "2 frames scored");
        let short = fail_at(1, ".1", &format!("log.{format}.partial was kept"));
        assert_eq!(directory.read(&format!("log.{format}.partial")), medium);
        let long = fail_at(3, "", &format!("renamed to log.{format}.partial.2"));
        let read_partial = |suffix| directory.read(&format!("log.{format}.partial{suffix}"));
        assert_eq!(["", ".1", ".2"].map(read_partial), [long, short, medium]);
    }
    directory.write("other.csv.partial", "another job");
    directory.assert_fails("-o other.csv", 255, &["renamed"]);
    assert_eq!(directory.read("other.csv.partial.1"), "another job");
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_final_write_prints_the_mean_and_saves_the_report() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let run = |arguments: &str| directory.create_command(arguments).output().unwrap();
    let expected_mean = assert_success(run(""));
    let output = run("-q --csv -o /dev/full");
    assert_eq!(read_saved_report(&directory, &output).1, assert_success(run("--csv -o -")));
    assert_failure(output, &expected_mean);

    let output = run("--html /dev/full");
    assert!(read_saved_report(&directory, &output).1.contains("</html>"));
    assert_eq!(output.stdout, expected_mean.as_bytes());
    assert_failure(run_shell(&directory, "$0 -r ref.y4m -d dis.y4m >/dev/full"), &expected_mean);

    // With no temporary directory either, the report goes to the current one.
    let output = run_shell(&directory, "TMPDIR=absent $0 -r ref.y4m -d dis.y4m -o /dev/full");
    assert!(read_saved_report(&directory, &output).1.ends_with("</VMAF>\n"));
}

#[test]
fn a_report_whose_directory_was_removed_is_saved_elsewhere() {
    let directory = TestDirectory::with_scene(LARGE);
    std::fs::create_dir(directory.path("out")).unwrap();
    let child = spawn_blocked_run(&directory, "-d - -o out/log.csv", 3);
    std::fs::remove_dir(directory.path("out")).unwrap();
    child.stdin.as_ref().unwrap().write_all(&LARGE.generate_y4m_chunks(true)[4]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(read_saved_report(&directory, &output).1.lines().count(), 1 + LARGE.frame_count);
    assert_failure(output, "psnr_y: ");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn an_interrupted_run_keeps_the_scored_frames_without_an_output_file() {
    let directory = TestDirectory::with_scene(LARGE);
    let interrupt = |arguments: &str| {
        let child = spawn_blocked_run(&directory, &format!("-d - {arguments}"), 3);
        send_signal("TERM", child.id());
        let output = wait_for_exit(child);
        assert!(output.status.to_string().contains("SIGTERM") && output.stdout.is_empty());
        output
    };
    assert!(read_saved_report(&directory, &interrupt("--csv -o -")).1.contains("\n1,"));
    let (path, html) = read_saved_report(&directory, &interrupt("--html page.html"));
    assert!(path == "page.html.partial" && html.contains("interrupted by SIGTERM"));
    assert_failure(interrupt(""), "frames scored):\n  psnr_y: ");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_signal_during_a_blocked_write_keeps_the_scored_frames() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    // The report exceeds the pipe buffer, so the run is still writing when its first byte is read.
    let frame_count = 20_000;
    directory.write("long.y4m", format!("YUV4MPEG2 W2 H1 Cmono\n{}", "FRAME\nab".repeat(frame_count)));
    let mut command =
        directory.create_command("-r long.y4m -d long.y4m -n --feature psnr --threads 1 --csv -o -");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    stdout.read_exact(&mut [0]).unwrap();
    send_signal("TERM", child.id());
    assert_eq!(read_saved_report(&directory, &wait_for_exit(child)).1.lines().count(), 1 + frame_count);
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn an_interrupted_run_keeps_the_old_report_and_the_scored_frames() {
    let directory = TestDirectory::with_scene(LARGE);
    directory.write("log.csv", "old");
    let child = spawn_blocked_run(&directory, "-d - -o log.csv", 3);
    send_signal("TERM", child.id());
    let output = wait_for_exit(child);
    assert!(output.status.to_string().contains("SIGTERM"));
    assert_failure(output, "interrupted by SIGTERM");
    assert_eq!(directory.read("log.csv"), "old");
    assert!(directory.read("log.csv.partial").contains("\n1,"));
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_closed_stdout_ends_a_run_that_has_no_other_output() {
    let directory = TestDirectory::with_scene(LARGE);
    for arguments in ["-d -", "-d - -o -"] {
        let mut child = spawn_blocked_run(&directory, arguments, 3);
        drop(child.stdout.take());
        let output = wait_for_exit(child);
        if arguments.contains("-o") {
            assert!(read_saved_report(&directory, &output).1.contains("frameNum=\"1\""));
        }
        assert_failure(output.clone(), "psnr_y: ");
        assert_failure(output, "stdout is closed");
    }
    assert_failure(run_shell(&directory, "$0 -r ref.y4m -d dis.y4m >&-"), "stdout is closed");
    assert_success(run_shell(&directory, "$0 -r ref.y4m -d dis.y4m -o log.json >&-"));
}

#[test]
fn an_input_truncated_during_the_run_is_named() {
    let directory = TestDirectory::with_scene(LARGE);
    let mut child = spawn_blocked_run(&directory, "-d - -o log.csv", 2);
    File::options().write(true).open(directory.path("ref.y4m")).unwrap().set_len(100).unwrap();
    let _ = child.stdin.as_mut().unwrap().write_all(&LARGE.generate_y4m_chunks(true)[3..].concat());
    // The run may not have started scoring, and then reads ahead to the end of stdin.
    assert_failure(child.wait_with_output().unwrap(), "ref.y4m: the file was truncated at frame");
    assert!(!directory.path("log.csv").exists());
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_full_disk_leaves_the_old_report_and_nothing_else() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("log.json", "old");
    for blocks in [0, 1] {
        let line = format!("trap '' XFSZ; ulimit -f {blocks}; $0 -r ref.y4m -d dis.y4m -o log.json");
        assert_failure(run_shell(&directory, &line), "cannot write the report log.json");
        assert_eq!((directory.read("log.json").as_str(), count_files(&directory)), ("old", 3));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_thread_count_is_reduced_to_fit_a_memory_limit() {
    use crate::support::get_scores;

    let directory = TestDirectory::with_scene(SMALL_SCENE);
    File::create(directory.path("zeros")).unwrap().set_len(8 * 7680 * 4320 * 3).unwrap();
    let arguments =
        "-r zeros -d zeros -w 7680 -h 4320 -p 420 -b 16 -n --feature psnr --backend cpu --threads 8";
    let run_with_limit = |mebibytes: u32| {
        run_shell(
            &directory,
            &format!("ulimit -v {}; $0 {arguments} --precision max --json -o -", mebibytes << 10),
        )
    };
    assert_eq!(
        get_scores(&serde_json::from_str(&assert_success(run_with_limit(900))).unwrap()),
        get_scores(&directory.get_report(arguments))
    );
    // Less than one pair of frames, regardless of the allocator's per-thread arenas.
    assert_failure(run_with_limit(180), "MiB of memory");
}

#[test]
#[cfg(target_os = "linux")]
fn a_low_memory_limit_gives_scores_or_an_error_but_no_abort() {
    let directory = TestDirectory::with_scene(Scene { frame_count: 2, ..LARGE });
    let get_status = |flag: &str, mebibytes: u32, arguments: &str| {
        let output =
            run_shell(&directory, &format!("ulimit {flag} {}; exec $0 {arguments}", mebibytes << 10));
        let message = String::from_utf8_lossy(&output.stderr);
        let is_clear_error = output.status.code() == Some(255) && message.contains("vmaf: error: ");
        assert!(output.status.success() || is_clear_error, "{flag} {mebibytes}: {message}");
        is_clear_error
    };
    for flag in ["-d", "-v"] {
        // Below this, the system cannot load the program.
        let can_start = |mebibytes: &u32| {
            run_shell(&directory, &format!("ulimit {flag} {}; exec $0 --version", mebibytes << 10))
                .status
                .success()
        };
        let first = (2..).step_by(2).find(can_start).unwrap();
        let arguments = "-r ref.y4m -d dis.y4m --feature ssimulacra2 --backend cpu --threads 2";
        let errors: Vec<_> = (first..first + 60)
            .step_by(3)
            .chain([2000])
            .map(|limit| get_status(flag, limit, arguments))
            .collect();
        assert_eq!((errors.first(), errors.last()), (Some(&true), Some(&false)), "{flag}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
#[cfg(target_os = "linux")]
fn with_ffmpeg_a_killed_decoder_is_named_and_none_outlives_the_run() {
    let directory = TestDirectory::with_scene(LARGE);
    crate::encodes::run_ffmpeg(&directory, "-stream_loop 9 -i dis.y4m -c:v ffv1 long.mkv");
    let spawn_with_decoder = || {
        let child =
            spawn_blocked_run(&directory, "-r - -d long.mkv --decoder ffmpeg --shortest -o log.csv", 2);
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id())).unwrap();
        let children: Vec<_> = children.split_whitespace().map(String::from).collect();
        assert!(!children.is_empty());
        (child, children)
    };
    let (child, children) = spawn_with_decoder();
    send_signal("TERM", child.id());
    assert_failure(wait_for_exit(child), "interrupted");
    assert!(children.iter().all(|child| !std::fs::exists(format!("/proc/{child}")).unwrap()));

    let (mut child, children) = spawn_with_decoder();
    send_signal("KILL", children.join(" "));
    let _ = child.stdin.as_mut().unwrap().write_all(&LARGE.generate_y4m_chunks(true)[1..].concat());
    assert_failure(wait_for_exit(child), "long.mkv: ffmpeg exited before the end of the video");
    assert!(!directory.path("log.csv").exists());
}
