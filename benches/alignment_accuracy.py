#!/usr/bin/env python3
"""Measures how often `vmaf` names a start offset exactly, and how often it reports one for an aligned pair.

Usage: alignment_accuracy.py BINARY [VIDEO ...] [--directory DIR] [--seed N] [--feature NAME]

The sources are synthetic clips, each VIDEO, and a slow pan across each VIDEO's first frame. Each source is encoded
once per distortion, and the pairs are slices of the source and of that encode. It needs ffmpeg with libx264 and
libsvtav1, and fails if under 90% of the offsets are exact, one is wrong by more than a frame, or an aligned pair fails.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ALIGNMENT_EXIT_STATUS = 103
SOURCE_FRAME_COUNT = 72
LEAD_FRAME_COUNT = 12  # Source frames before the first encoded one, which bounds the offsets.
SIZE = "scale=480:270,setsar=1,format=yuv420p"
STILL = "trim=end_frame=1,scale=1280:720,format=yuv444p,loop=-1:1,setpts=N/25/TB"
SYNTHETIC_SOURCES = {
    "testsrc": "testsrc=s=480x270",
    "testsrc2": "testsrc2=s=480x270",
    "zoom": "mandelbrot=s=480x270:maxiter=200",
    "life": "life=s=120x68:seed=1:mold=10:ratio=0.3:life_color=white:death_color=gray",
    "fractal_pan": f"mandelbrot=s=1280x720:maxiter=200,{STILL},crop=960:540:n:90",
    "grainy_tilt": f"mandelbrot=s=1280x720:maxiter=200:start_scale=0.3,{STILL},crop=960:540:160:n,{SIZE},noise=c0s=6:c0f=t",
}
X264 = ["-c:v", "libx264", "-preset", "veryfast", "-threads", "1"]
DISTORTIONS = {
    "x264_crf28": [*X264, "-crf", "28"],
    "x264_crf51": [*X264, "-crf", "51"],
    "av1_crf63": ["-c:v", "libsvtav1", "-preset", "12", "-crf", "63"],
    "rung": ["-s", "144x82", *X264, "-crf", "28"],
    "denoised": ["-vf", "hqdn3d", "-c:v", "rawvideo"],
}


class Clip:
    """An 8-bit 4:2:0 Y4M file in memory."""

    def __init__(self, path: Path) -> None:
        self.header, _, data = path.read_bytes().partition(b"\n")
        width, height = (int(field[1:]) for field in self.header.split()[1:3])
        frame_bytes = len(b"FRAME\n") + width * height * 3 // 2
        self.frames = [data[start : start + frame_bytes] for start in range(0, len(data), frame_bytes)]

    def write_slice(self, path: Path, start: int, frame_count: int) -> None:
        path.write_bytes(b"".join([self.header, b"\n", *self.frames[start : start + frame_count]]))


def run_ffmpeg(*arguments: str | Path) -> None:
    result = subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *arguments], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)


def generate_clips(videos: list[Path], directory: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each source with each of its decoded encodes. Files that exist in `directory` are reused."""
    sources = {name: (["-f", "lavfi", "-i", graph], SIZE) for name, graph in SYNTHETIC_SOURCES.items()}
    for video in videos:
        video_input = ["-r", "25", "-i", f"file:{video}"]
        sources[video.stem] = (video_input, SIZE)
        sources[f"{video.stem}_pan"] = (video_input, f"{STILL},crop=960:540:n:n/2,{SIZE}")
    for name, (source_input, filters) in sources.items():
        source, encode = directory / f"{name}.y4m", directory / "encode.nut"
        if not source.exists():
            run_ffmpeg(*source_input, "-vf", filters, "-frames:v", str(SOURCE_FRAME_COUNT), source)
        if len(Clip(source).frames) < SOURCE_FRAME_COUNT:
            continue
        for distortion, arguments in DISTORTIONS.items():
            decoded = directory / f"{name}.{distortion}.y4m"
            if not decoded.exists():
                Clip(source).write_slice(directory / "input.y4m", LEAD_FRAME_COUNT, SOURCE_FRAME_COUNT)
                run_ffmpeg("-i", directory / "input.y4m", *arguments, encode)
                run_ffmpeg("-i", encode, "-fps_mode", "passthrough", decoded)
            yield source, decoded


def detect_offset(binary: Path, reference: Path, distorted: Path, feature: str | None) -> int | str:
    """Returns the offset that `binary` names, 0 if it scores the pair, or its message for any other failure."""
    arguments = ["-r", reference, "-d", distorted, "-q", *(["--no_prediction", "--feature", feature] if feature else [])]
    result = subprocess.run([binary.resolve(), *arguments], capture_output=True, text=True)
    message = " ".join(result.stderr.split())
    match = re.search(r"--frame_skip_(ref|dist) (\d+)", message)
    if result.returncode == ALIGNMENT_EXIT_STATUS and match:
        return int(match[2]) if match[1] == "ref" else -int(match[2])
    return f"exit {result.returncode}: {message}" if result.returncode else 0


def classify_result(expected: int, actual: int | str) -> str:
    if expected == 0:
        return "aligned, scored" if actual == 0 else "aligned, refused"
    if isinstance(actual, str):
        return "offset, other error"
    if actual == 0:
        return "offset, missed"
    return {0: "offset, exact", 1: "offset, wrong by one frame"}.get(abs(actual - expected), "offset, wrong")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("videos", type=Path, nargs="*", help="further sources; one with under 72 frames is only panned")
    parser.add_argument("--directory", type=Path, help="keeps the generated clips for the next run")
    parser.add_argument("--seed", type=int, default=1, help="selects the offsets")
    parser.add_argument("--feature", help="replaces the default model; a fast feature selects sparser fingerprints")
    options = parser.parse_args()

    rng, counts, distortion_counts = random.Random(options.seed), Counter[str](), Counter[tuple[str, str]]()
    with tempfile.TemporaryDirectory() as scratch:
        reference_path, distorted_path = Path(scratch, "reference.y4m"), Path(scratch, "distorted.y4m")
        for source_path, decoded_path in generate_clips(options.videos, options.directory or Path(scratch)):
            source, decoded = Clip(source_path), Clip(decoded_path)
            offsets = [sign * size for sign in (1, -1) for size in (1, rng.randint(2, LEAD_FRAME_COUNT))]
            # Aligned pairs also start in mid-GOP, as a shard does.
            aligned_starts = [0, *rng.sample(range(1, len(decoded.frames) // 2), 3)]
            for offset, start in [*((offset, 0) for offset in offsets), *((0, start) for start in aligned_starts)]:
                frame_count = len(decoded.frames) - start + min(offset, 0)
                source.write_slice(reference_path, LEAD_FRAME_COUNT + start - offset, frame_count)
                decoded.write_slice(distorted_path, start, frame_count)
                actual = detect_offset(options.binary, reference_path, distorted_path, options.feature)
                outcome = classify_result(offset, actual)
                counts[outcome] += 1
                distortion_counts[decoded_path.stem.rpartition(".")[2], outcome] += 1
                if actual != offset:
                    print(f"{decoded_path.stem} from frame {start}: expected {offset}, got {actual}", flush=True)
    for (distortion, outcome), count in sorted(distortion_counts.items()):
        print(f"{count:4} {distortion}: {outcome}")
    for outcome, count in sorted(counts.items()):
        print(f"{count:4} {outcome}")
    offset_count = sum(count for outcome, count in counts.items() if outcome.startswith("offset"))
    is_accurate = counts["offset, exact"] >= 0.9 * offset_count
    return 0 if is_accurate and not counts["offset, wrong"] and not counts["aligned, refused"] else 1


if __name__ == "__main__":
    sys.exit(main())
