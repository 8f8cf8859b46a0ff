//! Runs the binary in a temporary directory.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::scene::Scene;

pub const SMALL_SCENE: Scene = Scene { width: 96, height: 64, chroma: "420", depth: 8, frame_count: 5 };

pub fn get_fixture_path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "fixtures", name].iter().collect()
}

pub struct TestDirectory(TempDir);

impl TestDirectory {
    /// Creates a directory that contains `scene` as `ref.y4m` and `dis.y4m`.
    pub fn with_scene(scene: Scene) -> Self {
        let directory = Self(TempDir::new().unwrap());
        directory.write("ref.y4m", scene.generate_y4m(false));
        directory.write("dis.y4m", scene.generate_y4m(true));
        directory
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Runs the binary with `arguments` and no default inputs.
    pub fn run(&self, arguments: &str) -> Output {
        self.create_bare_command(arguments).output().unwrap()
    }

    /// Creates a command with `arguments` and no default inputs. Its temporary files stay in this directory.
    pub fn create_bare_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vmaf"));
        command
            .current_dir(self.0.path())
            .envs(["TMPDIR", "TMP"].map(|name| (name, self.0.path())))
            .args(arguments.split_whitespace());
        command
    }

    pub fn create_fifo(&self, name: &str) -> PathBuf {
        assert!(Command::new("mkfifo").arg(self.path(name)).status().unwrap().success());
        self.path(name)
    }

    /// Creates a command that scores `dis.y4m` against `ref.y4m`, unless `arguments` names other inputs.
    pub fn create_command(&self, arguments: &str) -> Command {
        let mut command = self.create_bare_command("");
        command.stdin(Stdio::null());
        for (flag, default_path) in [("-r", "ref.y4m"), ("-d", "dis.y4m")] {
            if !arguments.split_whitespace().any(|word| word == flag) {
                command.args([flag, default_path]);
            }
        }
        command.args(arguments.split_whitespace());
        command
    }

    /// Asserts that a run succeeds, and returns its JSON report.
    pub fn get_report(&self, arguments: &str) -> Value {
        serde_json::from_str(&assert_success(
            self.create_command(&format!("{arguments} --json --precision max -o -")).output().unwrap(),
        ))
        .unwrap()
    }

    pub fn get_frames(&self, arguments: &str) -> Vec<Value> {
        self.get_report(arguments)["frames"].as_array().unwrap().clone()
    }

    /// Asserts that a run fails with `status` and that its stderr contains each of `expected_texts`.
    #[track_caller]
    pub fn assert_fails(&self, arguments: &str, status: i32, expected_texts: &[&str]) {
        let output = self.create_command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{arguments}: {message}");
        assert!(expected_texts.iter().all(|text| message.contains(text)), "{arguments}: {message}");
    }
}

/// Returns the members of a JSON report that must not depend on the backend or the thread count.
pub fn get_scores(report: &Value) -> [&Value; 3] {
    ["frames", "pooled_metrics", "aggregate_metrics"].map(|member| &report[member])
}

/// Asserts that a run succeeded, and returns its stdout.
#[track_caller]
pub fn assert_success(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
