//! The end of `--help`: the built-in models, the features and the examples.

/// The purpose and command line of each example.
pub const EXAMPLES: [(&str, &str); 6] = [
    ("Print the mean VMAF", "vmaf -r source.mkv -d encode.mp4"),
    ("Write per-frame scores", "vmaf -r ref.y4m -d dis.y4m --feature psnr --precision max -o scores.json"),
    ("Score raw video", "vmaf -r ref.yuv -d dis.yuv -w 1920 -h 1080 -p 420 -b 8"),
    (
        "Score a ladder",
        "vmaf -r source.mkv -d 1080p.mp4 -d 720p.mp4 --html ladder.html -o 'scores/{name}.json'",
    ),
    ("Gate a CI job", "vmaf -r source.mkv -d encode.mp4 --fail_below vmaf=93 --worst_frames worst"),
    ("Compare two encoders", "vmaf -r source.mkv -d x264/*.mp4 --summary a.json; vmaf bdrate a.json b.json"),
];

pub fn format_appendix() -> String {
    let mut text = String::from("Built-in models:\n");
    text.extend(vmaf::built_in_models().map(|(name, purpose)| format!("  {name:31}{purpose}\n")));
    text += "\nFeatures (the manual lists their options):\n";
    text.extend(
        vmaf::extractors().iter().map(|feature| format!("  {:31}{}\n", feature.name, feature.summary)),
    );
    text += "\nExamples:\n";
    text.extend(EXAMPLES.map(|(purpose, command)| format!("  {purpose:31}{command}\n")));
    text
}
