//! The default command: scores each distorted video against the reference.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::{Mutex, MutexGuard};
use vmaf::input::{Ladder, LadderOptions, Pairing};
use vmaf::{
    Backend, CancellationToken, Config, DEFAULT_MODEL, DeviceCache, ErrorKind, Feature, Model, Monitor,
    Report, Run,
};

use crate::console::{self, ProgressGuard, print_once, print_stderr};
use crate::exit_status::report_errors;
use crate::flags::Cli;
use crate::gates::GateFailure;
use crate::output::InputFiles;
use crate::platform;
use crate::report_args::OutputFormat;
use crate::report_writer::{ReportWriter, VideoResult};
use crate::video_list::{VideoPair, divide_into_batches, read_pairs};
use crate::worst_frames::WorstFrameWriter;

struct RunState {
    /// One for each distorted video, until they are written. One that is not finished has no report and no error.
    results: Vec<VideoResult>,
    /// The index and the monitor of each video that is being scored.
    monitors: Vec<(usize, Monitor)>,
    is_scoring_finished: bool,
}

impl RunState {
    fn get_partial_report(&self, video_index: usize) -> Option<Report> {
        self.monitors.iter().find(|(index, _)| *index == video_index)?.1.report()
    }
}

/// What the main thread shares with the threads that can abort the run.
struct RunContext {
    writer: ReportWriter,
    cancellation: CancellationToken,
    /// A thread holds the lock while it writes files, so that the process does not exit in the middle of a write.
    state: Mutex<RunState>,
}

impl RunContext {
    /// Saves the frames scored so far and cancels the run. The caller must then end the process.
    fn abort(&self, mut state: MutexGuard<'_, RunState>, reason: &str) {
        console::clear_progress_bar();
        let mut results = std::mem::take(&mut state.results);
        for (index, result) in results.iter_mut().enumerate().filter(|(_, result)| result.report.is_none()) {
            result.report = state.get_partial_report(index);
            result.error.get_or_insert_with(|| ErrorKind::Cancelled.because(reason));
        }
        if state.is_scoring_finished {
            // An output is blocked, so nothing more is written to it.
            results.iter_mut().for_each(|result| {
                _ = result.error.get_or_insert_with(|| ErrorKind::Cancelled.because(reason))
            });
        }
        if !results.is_empty() {
            self.writer.write_results(results);
        }
        // The lock is never released, so that the main thread reports neither success nor the cancellation.
        std::mem::forget(state);
        self.cancellation.cancel();
    }

    fn abort_on_signal(self: Arc<Self>) -> Result<platform::SignalState> {
        let on_signal = move |signal_name: &str| {
            let (state, reason) = (self.state.lock(), format!("interrupted by {signal_name}"));
            print_stderr(format_args!("vmaf: {reason}"));
            self.abort(state, &reason);
        };
        platform::handle_termination_signals(on_signal).context("cannot install the signal handlers")
    }

    /// Ends the process if the read end of stdout is closed before scoring has finished.
    fn abort_on_closed_stdout(self: Arc<Self>) {
        // If the thread cannot start, the final write reports the error instead.
        let _ = std::thread::Builder::new().spawn(move || {
            platform::wait_for_closed_stdout();
            let state = self.state.lock();
            if !state.is_scoring_finished {
                self.abort(state, console::CLOSED_STDOUT_MESSAGE);
                platform::exit_immediately(report_errors(&[anyhow::anyhow!(console::CLOSED_STDOUT_MESSAGE)]));
            }
        });
    }

    /// Opens the videos with `video_indices`, which have one reference. Also returns the expected number of frames.
    fn start_run(
        &self,
        cli: &Cli,
        config: &mut Config,
        pairs: &[VideoPair],
        video_indices: &[usize],
    ) -> vmaf::Result<(Run, Option<u64>)> {
        let input = &cli.input;
        let pairing = Pairing { align: input.align.into(), shard: input.shard, ..input.pairing.to_pairing() };
        let (pairing, [reference, distorted]) =
            (input.time.apply(pairing), cli.conversion.to_input_options());
        let (decoder, threads, cancellation) =
            (input.decoder.into(), config.threads, self.cancellation.clone());
        let options = LadderOptions { pairing, reference, distorted, decoder, threads, cancellation };
        let distorted_paths: Vec<_> = video_indices.iter().map(|&index| &pairs[index].distorted).collect();
        let ladder = std::thread::scope(|scope| {
            // A named backend's driver starts while the inputs are opened. If the thread cannot start, it does so later.
            if ![Backend::Auto, Backend::Cpu].contains(&config.backend) {
                let _ = std::thread::Builder::new().spawn_scoped(scope, || config.backend.devices());
            }
            Ladder::open_with(&pairs[video_indices[0]].reference, &distorted_paths, &options)
        })?;
        let frame_count = ladder.expected_frames();
        if cli.uses_default_model() {
            config.models = vec![load_default_model(&ladder, cli.report.quiet)?];
        }
        let run = Run::new(config, ladder)?;
        run.skipped().into_iter().for_each(|skip| print_once(format!("[skip: {}]", skip.reason)));
        Ok((run, frame_count))
    }

    /// Scores all pairs in batches, into `self.state`. Returns the errors of the outputs that it has written.
    fn score_videos(
        &self,
        cli: &Cli,
        mut config: Config,
        pairs: &[VideoPair],
        inputs: &InputFiles,
    ) -> Result<Vec<anyhow::Error>> {
        let frame_writer =
            WorstFrameWriter::new(&cli.worst_frames, pairs, inputs, cli.report.html.is_some())?;
        let (batches, mut write_errors) = (divide_into_batches(pairs), Vec::new());
        if batches.len() > 1
            && config
                .features
                .iter()
                .chain(config.models.iter().flat_map(Model::features))
                .any(Feature::writes_files)
        {
            bail!(
                ErrorKind::Usage.because("several videos would overwrite each other's heatmaps; score one")
            );
        }
        config.device_cache = (batches.len() > 1).then(DeviceCache::default);
        for (batch_index, video_indices) in batches.iter().enumerate() {
            let results = match self.start_run(cli, &mut config, pairs, video_indices) {
                Ok((mut run, frame_count)) => {
                    if batch_index == 0 {
                        cli.report.gates.check_keys(&run.list_keys(), &config.models)?;
                    }
                    let monitors = video_indices
                        .iter()
                        .zip(run.monitors())
                        .filter_map(|(&index, monitor)| Some((index, monitor?)));
                    self.state.lock().monitors = monitors.collect();
                    let progress = (!cli.report.quiet && console::is_interactive()).then(|| {
                        ProgressGuard::new(run.monitors().into_iter().flatten().collect(), frame_count)
                    });
                    let mut results = run.score();
                    drop(progress);
                    write_errors.extend(
                        frame_writer
                            .iter()
                            .flat_map(|writer| writer.write_pictures(&mut run, video_indices, &mut results)),
                    );
                    results
                }
                Err(error) => video_indices.iter().map(|_| Err(error.clone())).collect(),
            };
            let mut state = self.state.lock();
            for (&index, result) in video_indices.iter().zip(results) {
                let (report, error) = match result {
                    Ok(report) => (Some(report), None),
                    Err(error) => (state.get_partial_report(index), Some(error)),
                };
                state.results[index] = VideoResult { report, error, is_written: false };
                // A long list loses little if the process is killed.
                if batch_index + 1 < batches.len()
                    && !self.writer.has_stream()
                    && state.results[index].error.is_none()
                {
                    write_errors
                        .extend(self.writer.write_video_result(index, &mut state.results[index]).err());
                }
            }
            state.monitors.clear();
        }
        Ok(write_errors)
    }
}

/// Loads the model that suits the inputs' color. On a terminal, it names the 4K model for an SDR 2160p reference.
fn load_default_model(ladder: &Ladder, is_quiet: bool) -> vmaf::Result<Model> {
    let (name, format) = (ladder.select_default_model(), ladder.reference_format());
    let is_uhd = format.width().max(format.height()) >= 3840 || format.width().min(format.height()) >= 2160;
    if name == DEFAULT_MODEL && is_uhd && !is_quiet && console::is_interactive() {
        print_once(format!("vmaf: {name} assumes a 1080p display; for 2160p, use -m version=vmaf_4k_v0.6.1"));
    }
    Model::load(name)
}

/// Returns the exit status of the first error, or 0.
pub fn run(cli: &Cli) -> Result<u8> {
    let (input, models) = (&cli.input, cli.load_models()?);
    let config = cli.create_config(models.clone())?;
    let report = &cli.report;
    if input.shard.is_some()
        && (report.get_output_template().is_none() || report.format() != OutputFormat::Json)
    {
        bail!(ErrorKind::Usage.because("a shard is a JSON file; add --json -o FILE"));
    } else if input.shard.is_some() && (report.summary.is_some() || !report.gates.is_empty()) {
        bail!(
            ErrorKind::Usage
                .because("a shard has only part of the frames; give --summary and gates to vmaf merge")
        );
    }
    let pairs = match (&input.pairs, &input.reference) {
        (Some(path), _) => read_pairs(path)?,
        (None, reference) => {
            let reference = reference.as_ref().expect("clap requires --reference");
            input.distorted.iter().map(|distorted| VideoPair::new(reference, distorted)).collect()
        }
    };
    let video_paths = pairs.iter().flat_map(|pair| [&pair.reference, &pair.distorted]).chain(&input.pairs);
    let inputs =
        InputFiles::new(video_paths.map(PathBuf::as_path).chain(models.iter().filter_map(Model::path)));
    let results = pairs
        .iter()
        .map(|pair| VideoResult { error: pair.error.clone(), ..VideoResult::default() })
        .collect();
    let context = Arc::new(RunContext {
        writer: ReportWriter::new(report, cli.precision(), pairs.clone(), &inputs)?,
        cancellation: config.cancellation.clone(),
        state: Mutex::new(RunState { results, monitors: Vec::new(), is_scoring_finished: false }),
    });
    let signal_state = context.clone().abort_on_signal()?;
    if context.writer.is_stdout_only() {
        console::check_stdout()?;
        context.clone().abort_on_closed_stdout();
    }

    let write_errors = context.score_videos(cli, config, &pairs, &inputs);
    signal_state.park_if_signaled();
    let mut state = context.state.lock();
    state.is_scoring_finished = true;
    let mut errors = write_errors?;
    // A stream can block indefinitely, and must not keep a signal from saving the frames and ending the run.
    let all_errors = if context.writer.has_stream() {
        let results = state.results.clone();
        MutexGuard::unlocked(&mut state, || context.writer.write_results(results))
    } else {
        context.writer.write_results(std::mem::take(&mut state.results))
    };
    state.results.clear();
    let (gate_failures, other_errors): (Vec<_>, Vec<_>) =
        all_errors.into_iter().partition(|error| error.is::<GateFailure>());
    errors.splice(..0, other_errors);
    errors.extend(gate_failures);
    Ok(report_errors(&errors))
}
