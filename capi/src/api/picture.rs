//! Pictures. Their memory is process-wide, because `vmaf_picture_alloc` has no context.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use vmaf::{Chroma, Format, FrameAllocator};

use self::VmafPixelFormat::*;
use super::context::VmafLogLevel;
use crate::boundary::{Failure, Result, read_enum, require, run_call};
use crate::session::Samples;

/// The unused memory that a closed context leaves for the next one. Some callers have a context for each frame.
const MAX_UNUSED_BYTES: usize = 128 << 20;

static ALLOCATOR: FrameAllocator = FrameAllocator::new();
/// The pictures that callers own, by the identifier in `VmafPicture::ref`. An identifier is never reused, so a stale
/// copy of a struct is harmless.
static OWNED_PICTURES: Mutex<BTreeMap<usize, (Layout, Samples)>> = Mutex::new(BTreeMap::new());
static NEXT_IDENTIFIER: AtomicUsize = AtomicUsize::new(1);

/// The bit depth, widths, heights, strides and plane addresses of a picture.
type Layout = (c_uint, [c_uint; 3], [c_uint; 3], [isize; 3], [usize; 3]);

const PIXEL_FORMATS: [(VmafPixelFormat, Chroma); 4] = [
    (VMAF_PIX_FMT_YUV420P, Chroma::Yuv420),
    (VMAF_PIX_FMT_YUV422P, Chroma::Yuv422),
    (VMAF_PIX_FMT_YUV444P, Chroma::Yuv444),
    (VMAF_PIX_FMT_YUV400P, Chroma::Mono),
];

/// The chroma subsampling of planar Y'CbCr. Chroma sizes are rounded down.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum VmafPixelFormat {
    /// That of a zeroed picture. It cannot be allocated.
    VMAF_PIX_FMT_UNKNOWN = 0,
    /// Half the width and half the height.
    VMAF_PIX_FMT_YUV420P,
    /// Half the width.
    VMAF_PIX_FMT_YUV422P,
    /// No subsampling.
    VMAF_PIX_FMT_YUV444P,
    /// Luma only. The chroma pointers are null.
    VMAF_PIX_FMT_YUV400P,
}

/// The library's identifier of a picture.
pub struct VmafRef;

/// One frame of one video. The caller writes the samples, and modifies no member.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct VmafPicture {
    /// The chroma subsampling.
    pub pix_fmt: MaybeUninit<VmafPixelFormat>,
    /// Bits per sample. Above 8, a sample is a low-aligned `uint16_t`.
    pub bpc: c_uint,
    /// The widths of Y, Cb and Cr, in samples.
    pub w: [c_uint; 3],
    /// Their heights.
    pub h: [c_uint; 3],
    /// The bytes from one row to the next. Rows have no padding, and are aligned only for their samples.
    pub stride: [isize; 3],
    /// The first row of each plane.
    pub data: [*mut c_void; 3],
    /// Not null while the caller owns the picture.
    pub r#ref: *mut VmafRef,
    /// Unused.
    pub r#priv: *mut c_void,
}

/// The arguments of `vmaf_picture_alloc`.
#[repr(C)]
pub struct VmafPictureParameters {
    /// The luma width.
    pub w: c_uint,
    /// The luma height.
    pub h: c_uint,
    /// Bits per sample.
    pub bpc: c_uint,
    /// The chroma subsampling.
    pub pix_fmt: MaybeUninit<VmafPixelFormat>,
}

/// The pictures of `vmaf_fetch_preallocated_picture`.
#[repr(C)]
pub struct VmafPictureConfiguration {
    /// Their format.
    pub pic_params: VmafPictureParameters,
    /// It must not be 0, and is otherwise ignored: buffers are allocated when they are needed.
    pub pic_cnt: c_uint,
}

impl VmafPictureParameters {
    /// # Safety
    ///
    /// `pix_fmt` is initialized.
    unsafe fn to_format(&self) -> Result<Format> {
        // SAFETY: the caller's contract.
        let value = unsafe { read_enum(self.pix_fmt) };
        let entry = PIXEL_FORMATS.into_iter().find(|&(pixel_format, _)| pixel_format as c_uint == value);
        let (_, chroma) = entry.ok_or_else(|| Failure::new(format_args!("invalid pix_fmt {value}")))?;
        Ok(Format::new(self.w as usize, self.h as usize, chroma, self.bpc)?.with_truncated_chroma())
    }
}

impl VmafPictureConfiguration {
    /// # Safety
    ///
    /// `pic_params.pix_fmt` is initialized.
    pub(super) unsafe fn to_format(&self) -> Result<Format> {
        if self.pic_cnt == 0 {
            return Err(Failure::new("pic_cnt is 0"));
        }
        // SAFETY: the caller's contract.
        unsafe { self.pic_params.to_format() }
    }
}

impl VmafPicture {
    const ZEROED: Self = Self {
        pix_fmt: MaybeUninit::new(VMAF_PIX_FMT_UNKNOWN),
        bpc: 0,
        w: [0; 3],
        h: [0; 3],
        stride: [0; 3],
        data: [ptr::null_mut(); 3],
        r#ref: ptr::null_mut(),
        r#priv: ptr::null_mut(),
    };

    /// The planes are packed, so that the kernels read them in place.
    pub(super) fn allocate(format: Format) -> Result<Self> {
        let (mut buffer, identifier) =
            (ALLOCATOR.allocate(format)?, NEXT_IDENTIFIER.fetch_add(1, Ordering::Relaxed));
        let entry = PIXEL_FORMATS.into_iter().find(|&(_, chroma)| chroma == format.chroma());
        let mut picture = Self {
            pix_fmt: MaybeUninit::new(entry.map_or(VMAF_PIX_FMT_UNKNOWN, |(pixel_format, _)| pixel_format)),
            bpc: format.depth(),
            r#ref: ptr::without_provenance_mut(identifier),
            ..Self::ZEROED
        };
        let mut plane_start = buffer.as_mut_ptr();
        for plane in 0..format.planes() {
            let (width, height) = format.plane_size(plane);
            let stride = width * format.depth().div_ceil(8) as usize;
            (picture.w[plane], picture.h[plane]) = (width as c_uint, height as c_uint);
            (picture.stride[plane], picture.data[plane]) = (stride as isize, plane_start.cast());
            plane_start = plane_start.wrapping_add(stride * height);
        }
        OWNED_PICTURES.lock().insert(identifier, (picture.get_layout(), (format, Arc::new(buffer))));
        Ok(picture)
    }

    fn get_layout(&self) -> Layout {
        (self.bpc, self.w, self.h, self.stride, self.data.map(<*mut c_void>::addr))
    }

    /// Shares the samples, which the caller still owns.
    pub(super) fn get_samples(&self) -> Result<Samples> {
        match OWNED_PICTURES.lock().get(&self.r#ref.addr()) {
            Some((layout, samples)) if *layout == self.get_layout() => Ok(samples.clone()),
            Some(_) => {
                Err(Failure::new("a picture's bpc, w, h, stride or data changed after its allocation"))
            }
            None => Err(Failure::new("a picture is not allocated, or was already submitted or released")),
        }
    }

    /// Ends the caller's ownership and zeroes the struct. Returns whether the caller owned the picture.
    pub(super) fn release(&mut self) -> bool {
        let identifier = std::mem::replace(self, Self::ZEROED).r#ref.addr();
        // The buffer is zeroed when it is dropped, which must not happen under the lock.
        let removed = OWNED_PICTURES.lock().remove(&identifier);
        removed.is_some()
    }
}

pub(super) fn trim_unused_buffers() {
    ALLOCATOR.trim(MAX_UNUSED_BYTES);
}

/// Allocates a picture of zeroed samples, with 8 to 16 bits each, in recycled memory.
///
/// The caller passes it to `vmaf_read_pictures` or `vmaf_picture_unref`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_picture_alloc(
    pic: Option<&mut MaybeUninit<VmafPicture>>,
    pix_fmt: MaybeUninit<VmafPixelFormat>,
    bpc: c_uint,
    w: c_uint,
    h: c_uint,
) -> c_int {
    run_call("vmaf_picture_alloc", None, || {
        let picture = require(pic, "pic")?.write(VmafPicture::ZEROED);
        // SAFETY: the module's contract.
        *picture =
            VmafPicture::allocate(unsafe { VmafPictureParameters { w, h, bpc, pix_fmt }.to_format() }?)?;
        Ok(())
    })
}

/// Releases a picture and zeroes the struct. For one that was already released or submitted, it only returns an error.
#[unsafe(no_mangle)]
pub extern "C" fn vmaf_picture_unref(pic: Option<&mut VmafPicture>) -> c_int {
    run_call("vmaf_picture_unref", None, || match require(pic, "pic")?.release() {
        true => Ok(()),
        false => Err(Failure::new("pic is not allocated").with_level(VmafLogLevel::VMAF_LOG_LEVEL_DEBUG)),
    })
}
