//! Detects the blocks that libavcodec's HEVC decoder leaves undecoded.
//!
//! If damage ends a slice early, that decoder reports nothing, and the rest of the frame shows whatever its buffer held
//! before. So every block of a new buffer gets a marker, which decoding overwrites.

use std::ffi::c_int;

use super::Libav;
use super::api::{Handle, call};
use super::layout::{CONTEXT_GET_BUFFER, FRAME_PLANES, FRAME_SIZE, FRAME_STRIDES};

/// The rows and the bytes between two markers. It is the side of the smallest coding tree block.
const MARKER_DISTANCE: usize = 16;
/// Random bytes. Above 8 bits, they are no valid samples.
const MARKER: [u8; 8] = [0x0b, 0xf7, 0x59, 0xc4, 0x1e, 0x8d, 0xe2, 0x73];

/// Calls `visit` with the address of each marker in the first `row_bytes` of the luma rows of `frame`.
///
/// # Safety
///
/// `frame` must be a live video frame whose luma rows have that many bytes.
unsafe fn visit_markers(frame: Handle, row_bytes: usize, mut visit: impl FnMut(*mut [u8; 8])) {
    // SAFETY: the caller guarantees it.
    unsafe {
        let (luma, stride) = (FRAME_PLANES.read(frame)[0].cast_mut(), FRAME_STRIDES.read(frame)[0] as isize);
        for y in (0..FRAME_SIZE.read(frame)[1] as isize).step_by(MARKER_DISTANCE) {
            for x in (0..row_bytes.saturating_sub(MARKER.len() - 1)).step_by(MARKER_DISTANCE) {
                visit(luma.offset(y * stride).add(x).cast());
            }
        }
    }
}

unsafe extern "C" fn get_marked_buffer(context: Handle, frame: Handle, flags: c_int) -> c_int {
    let Some(libav) = Libav::load() else { return -libc::EINVAL };
    // SAFETY: the default function gets the arguments that this one got, and allocates rows of the stride's length.
    unsafe {
        let status = call!(libav, avcodec_default_get_buffer2(context, frame, flags));
        if status >= 0 {
            visit_markers(frame, FRAME_STRIDES.read(frame)[0].max(0) as usize, |address| *address = MARKER);
        }
        status
    }
}

/// # Safety
///
/// `context` must be a video decoder's context that has not been opened.
pub unsafe fn mark_new_buffers(libav: &Libav, context: Handle) {
    // SAFETY: the caller guarantees it, and the callback is thread-safe.
    unsafe {
        CONTEXT_GET_BUFFER.write(context, get_marked_buffer);
        libav.layout.context_thread_safe_callbacks.iter().for_each(|field| field.write(context, 1));
    }
}

/// # Safety
///
/// As for [`visit_markers`].
pub unsafe fn has_undecoded_block(frame: Handle, row_bytes: usize) -> bool {
    let mut has_marker = false;
    // SAFETY: the caller guarantees it.
    unsafe { visit_markers(frame, row_bytes, |address| has_marker |= *address == MARKER) };
    has_marker
}
