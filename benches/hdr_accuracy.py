#!/usr/bin/env python3
"""Compares the HDR models' conversion with libzimg's, configured as in libvmaf.

Usage: hdr_accuracy.py BINARY [REFERENCE.y4m DISTORTED.y4m] [--model SPEC] [--frames N]

Each case derives a source format from the pair, which is by default the bundled one. `vmaf` scores that source, and
then zimg's ICtCp conversion of it, which it passes through. It needs libzimg.so.2 and an x86-64 processor with AVX2,
and fails if a frame's scores differ by more than 0.02.
"""

import argparse
import ctypes
import json
import mmap
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

TOLERANCE = 0.02
DISPLAY_SIZE = 1080
FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
API_VERSION = 2 << 8 | 4
ALIGNMENT = 64
BICUBIC, LANCZOS, YUV_FAMILY, AVX2 = 2, 5, 2, 1009
# The code points of ITU-T H.273, which zimg uses.
CODE_POINTS = {"bt709": 1, "bt2020": 9, "bt2020nc": 9, "smpte432": 12, "ictcp": 14, "pq": 16}
SUBSAMPLING_SHIFTS = {"420": (1, 1), "422": (1, 0), "444": (0, 0)}


class ImageFormat(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint) for name in "version width height pixel_type subsample_w subsample_h family".split()),
        *((name, ctypes.c_uint) for name in "matrix transfer primaries depth range parity chroma_location".split()),
        ("active_region", ctypes.c_double * 4),
        ("alpha", ctypes.c_uint),
    ]


class GraphParameters(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint),
        ("luma_filter", ctypes.c_int),
        ("luma_parameters", ctypes.c_double * 2),
        ("chroma_filter", ctypes.c_int),
        ("chroma_parameters", ctypes.c_double * 2),
        ("dither", ctypes.c_int),
        ("cpu_type", ctypes.c_int),
        ("peak_luminance", ctypes.c_double),
        ("allows_approximate_gamma", ctypes.c_bool),
    ]


class PlaneBuffer(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("stride", ctypes.c_ssize_t), ("mask", ctypes.c_uint)]


class ImageBuffer(ctypes.Structure):
    _fields_ = [("version", ctypes.c_uint), ("planes", PlaneBuffer * 4)]


@dataclass(frozen=True)
class Format:
    width: int
    height: int
    chroma: str
    depth: int
    range: str = "limited"
    primaries: str = "bt2020"
    trc: str = "pq"
    matrix: str = "bt2020nc"

    def list_planes(self) -> list[tuple[int, int]]:
        """Returns the bytes per row and the row count of each plane."""
        (x_shift, y_shift), row_bytes = SUBSAMPLING_SHIFTS[self.chroma], self.width * (2 if self.depth > 8 else 1)
        return [(row_bytes, self.height), *[(row_bytes >> x_shift, self.height >> y_shift)] * 2]

    def list_flags(self, side: str) -> list[str]:
        return [f"--color_{tag}_{side}={getattr(self, tag)}" for tag in ("range", "primaries", "trc", "matrix")]

    def scale_to(self, short_side: int) -> "Format":
        width = (self.width * short_side + self.height) // (2 * self.height) * 2
        return replace(self, width=self.width if self.height == short_side else width, height=short_side)


class Image:
    """Planes with aligned rows."""

    def __init__(self, zimg: ctypes.CDLL, layout: Format) -> None:
        self.format, self.buffer = ImageFormat(), ImageBuffer(API_VERSION)
        zimg.zimg_image_format_default(ctypes.byref(self.format), API_VERSION)
        self.format.width, self.format.height, self.format.depth = layout.width, layout.height, layout.depth
        self.format.subsample_w, self.format.subsample_h = SUBSAMPLING_SHIFTS[layout.chroma]
        self.format.pixel_type, self.format.range = layout.depth > 8, layout.range == "full"
        self.format.family, self.format.matrix = YUV_FAMILY, CODE_POINTS[layout.matrix]
        self.format.transfer, self.format.primaries = CODE_POINTS[layout.trc], CODE_POINTS[layout.primaries]
        self.rows: list[memoryview] = []
        for index, (row_bytes, row_count) in enumerate(layout.list_planes()):
            stride = -(-row_bytes // ALIGNMENT) * ALIGNMENT
            memory = memoryview(mmap.mmap(-1, stride * row_count))
            self.buffer.planes[index] = PlaneBuffer(get_address(memory), stride, 0xFFFFFFFF)
            self.rows += [memory[row * stride :][:row_bytes] for row in range(row_count)]


def get_address(memory: memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def convert_frames(frames: list[bytes], source: Format, target: Format) -> tuple[list[bytes], float]:
    """Also returns zimg's shortest time for one frame, in seconds."""
    zimg = ctypes.CDLL("libzimg.so.2")
    zimg.zimg_filter_graph_build.restype = ctypes.c_void_p
    images, parameters, scratch_bytes = [Image(zimg, source), Image(zimg, target)], GraphParameters(), ctypes.c_size_t()
    zimg.zimg_graph_builder_params_default(ctypes.byref(parameters), API_VERSION)
    # On some processors with AVX2, zimg would select its coarser SSE2 tables.
    parameters.allows_approximate_gamma, parameters.cpu_type = True, AVX2
    parameters.luma_filter = BICUBIC if source.width * source.height < target.width * target.height else LANCZOS
    formats = [ctypes.byref(image.format) for image in images]
    graph = ctypes.c_void_p(zimg.zimg_filter_graph_build(*formats, ctypes.byref(parameters)))
    if not graph or zimg.zimg_filter_graph_get_tmp_size(graph, ctypes.byref(scratch_bytes)):
        raise RuntimeError(f"zimg cannot convert {source} to {target}")
    scratch = memoryview(mmap.mmap(-1, scratch_bytes.value))
    arguments = [*(ctypes.byref(image.buffer) for image in images), ctypes.c_void_p(get_address(scratch)), *[None] * 4]
    converted, durations = [], []
    for frame in frames:
        offset = 0
        for row in images[0].rows:
            row[:] = frame[offset : offset + len(row)]
            offset += len(row)
        start_time = time.process_time()
        if zimg.zimg_filter_graph_process(graph, *arguments):
            raise RuntimeError(f"zimg failed to convert {source}")
        durations.append(time.process_time() - start_time)
        converted.append(b"".join(images[1].rows))
    zimg.zimg_filter_graph_free(graph)
    return converted, min(durations)


def read_y4m(path: Path, frame_count: int) -> tuple[Format, list[bytes]]:
    with path.open("rb") as file:
        fields = {field[0]: field[1:] for field in file.readline().decode().split()}
        depth = fields["C"].partition("p")[2]
        layout = Format(int(fields["W"]), int(fields["H"]), fields["C"][:3], int(depth) if depth.isdigit() else 8)
        frame_bytes = sum(row_bytes * row_count for row_bytes, row_count in layout.list_planes())
        return layout, [file.read(frame_bytes) for _ in range(frame_count) if file.readline()]


def score_pair(options: argparse.Namespace, layout: Format, videos: list[list[bytes]]) -> list[float]:
    color_space = layout.chroma + (f"p{layout.depth}" if layout.depth > 8 else "")
    header = f"YUV4MPEG2 W{layout.width} H{layout.height} F25:1 C{color_space}\n".encode()
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("reference.y4m", "distorted.y4m")]
        for path, frames in zip(paths, videos, strict=True):
            path.write_bytes(b"FRAME\n".join([header, *frames]))
        flags = [*layout.list_flags("ref"), *layout.list_flags("dist"), "--align=off", "--precision=max", "-q", "--json"]
        command = [options.binary.resolve(), "-r", paths[0], "-d", paths[1], "-m", options.model, *flags, "-o", "-"]
        report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [frame["metrics"]["vmaf"] for frame in report["frames"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("pair", type=Path, nargs="*", default=[FIXTURES / "reference.y4m", FIXTURES / "distorted.y4m"])
    parser.add_argument("--model", default="version=hdr_vmaf_v1.1.8_3d0h:disable_clip", help="for a 1080p display")
    parser.add_argument("--frames", type=int, default=2)
    options = parser.parse_args()

    (layout, reference), (_, distorted) = (read_y4m(path, options.frames) for path in options.pair)
    deep = replace(layout, depth=10)
    cases = {
        "as it is": layout,
        "full range": replace(deep, range="full"),
        "4:4:4": replace(deep, chroma="444", depth=12),
        "4:2:2, 1080p": replace(deep, chroma="422").scale_to(1080),
        "BT.709": replace(layout, primaries="bt709", trc="bt709", matrix="bt709"),
        "Display P3": replace(deep, primaries="smpte432"),
        "ICtCp": replace(layout, depth=16, matrix="ictcp"),
        "1440p": deep.scale_to(1440),
        "2160p": deep.scale_to(2160),
    }
    max_error = 0.0
    for name, source in cases.items():
        # The samples are taken as having the source's primaries and transfer function.
        original = replace(layout, primaries=source.primaries, trc=source.trc)
        videos = [convert_frames(frames, original, source)[0] for frames in (reference, distorted)]
        target = Format(source.width, source.height, "420", 16, matrix="ictcp").scale_to(DISPLAY_SIZE)
        converted, durations = zip(*(convert_frames(frames, source, target) for frames in videos), strict=True)
        actual, expected = score_pair(options, source, videos), score_pair(options, target, list(converted))
        error = max(abs(a - b) for a, b in zip(actual, expected, strict=True))
        max_error = max(max_error, error)
        print(f"{name:13} score {expected[0]:7.3f}, difference {error:.4f}; zimg takes {1e3 * min(durations):.1f} ms")
    return 0 if max_error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
