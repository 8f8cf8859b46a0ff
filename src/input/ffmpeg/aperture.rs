//! Reads a container's cropping, which ffprobe reports only from version 7.1, and its rotation, for where there is no ffprobe.

use std::fs::File;

use super::boxes::{Node, Syntax};
use super::probe::convert_display_matrix;
use crate::picture::{Crop, Orientation};

/// Size of the fields that precede the child boxes of a visual sample entry (ISO/IEC 14496-12, 12.1.3).
const VISUAL_SAMPLE_ENTRY_BYTES: u64 = 78;

/// The numbers of pixels that are removed from the left, top, right and bottom edges.
pub type Margins = [usize; 4];

/// Returns the margins of the video track with `video_index`, whose pictures have `size`.
pub fn read_margins(file: &File, demuxer: &str, video_index: usize, size: [usize; 2]) -> Option<Margins> {
    match demuxer {
        "mov" => read_track_aperture(Node::from_file(file, Syntax::IsoBox)?, video_index, size),
        "matroska" => read_pixel_crop(Node::from_file(file, Syntax::Ebml)?, video_index),
        _ => None,
    }
}

fn find_video_track<'a>(root: &Node<'a>, video_index: usize) -> Option<Node<'a>> {
    let is_video = |track: &Node| {
        let handler = track
            .find_descendant(&[b"mdia", b"hdlr"])
            .and_then(|handler| handler.skip_bytes(8).read_number(4));
        handler.is_some_and(|handler| [b"vide", b"pict"].contains(&&(handler as u32).to_be_bytes()))
    };
    let tracks = root.find_descendant(&[b"moov"])?.iter_children().filter(|child| child.has_id(b"trak"));
    tracks.filter(is_video).nth(video_index)
}

/// Returns the orientation of an MP4 or MOV file's video track, unless the movie has one of its own.
pub fn read_track_orientation(file: &File, video_index: usize) -> Option<Orientation> {
    let read_orientation = |header: Node, matrix_offset: u64| {
        // Version 1 widens three fields before the matrix.
        let mut fields = header.skip_bytes(matrix_offset + 12 * header.clone().read_number(1)?);
        let matrix: Option<Vec<_>> = (0..9).map(|_| Some(fields.read_number(4)? as i32)).collect();
        matrix?.try_into().ok().map(convert_display_matrix)
    };
    let root = Node::from_file(file, Syntax::IsoBox)?;
    read_orientation(root.find_descendant(&[b"moov", b"mvhd"])?, 36)
        .filter(|&movie| movie == Orientation::default())?;
    read_orientation(find_video_track(&root, video_index)?.find_descendant(&[b"tkhd"])?, 40)
}

fn read_track_aperture(root: Node, video_index: usize, size: [usize; 2]) -> Option<Margins> {
    let media = find_video_track(&root, video_index)?.find_descendant(&[b"mdia"])?;
    let entry = media.find_descendant(&[b"minf", b"stbl", b"stsd"])?.skip_bytes(8).iter_children().next()?;
    parse_clean_aperture(entry.skip_bytes(VISUAL_SAMPLE_ENTRY_BYTES).find_descendant(&[b"clap"])?, size)
}

/// A `clap` box holds four fractions: the width, the height, and the offset of the center in each direction.
pub fn parse_clean_aperture(mut clap: Node, size: [usize; 2]) -> Option<Margins> {
    let mut read_fraction = || Some(f64::from(clap.read_number(4)? as i32) / clap.read_number(4)? as f64);
    let [width, height, x_offset, y_offset] =
        [read_fraction()?, read_fraction()?, read_fraction()?, read_fraction()?];
    let compute_margins = |full_length: usize, length: f64, offset: f64| {
        let start = ((full_length as f64 - length) / 2.0 + offset).floor();
        let end = full_length as f64 - start - length.round();
        (start >= 0.0 && end >= 0.0).then_some((start as usize, end as usize))
    };
    let ((left, right), (top, bottom)) =
        (compute_margins(size[0], width, x_offset)?, compute_margins(size[1], height, y_offset)?);
    Some([left, top, right, bottom])
}

fn read_pixel_crop(root: Node, video_index: usize) -> Option<Margins> {
    const SEGMENT: &[u8] = b"\x18\x53\x80\x67";
    const TRACKS: &[u8] = b"\x16\x54\xae\x6b";
    const VIDEO: &[u8] = b"\xe0";
    const PIXEL_CROPS: [&[u8]; 4] = [b"\x54\xcc", b"\x54\xbb", b"\x54\xdd", b"\x54\xaa"];
    let tracks = root.find_descendant(&[SEGMENT, TRACKS])?.iter_children();
    let video = tracks.filter_map(|track| track.find_descendant(&[VIDEO])).nth(video_index)?;
    let read_margin = |id| {
        let mut element = video.find_descendant(&[id])?;
        usize::try_from(element.read_number(element.range.end - element.range.start)?).ok()
    };
    Some(PIXEL_CROPS.map(|id| read_margin(id).unwrap_or(0)))
}

/// Returns the area within `margins` after `orientation` is applied. `None` if it is empty or the whole picture.
pub fn compute_oriented_crop(
    mut margins: Margins,
    mut size: [usize; 2],
    orientation: Orientation,
) -> Option<Crop> {
    if orientation.is_mirrored {
        margins.swap(0, 2);
    }
    margins.rotate_right(usize::from(orientation.quarter_turns % 4));
    if orientation.is_transposed() {
        size.reverse();
    }
    let [x, y, right, bottom] = margins;
    let (width, height) =
        (size[0].checked_sub(x)?.checked_sub(right)?, size[1].checked_sub(y)?.checked_sub(bottom)?);
    (width > 0 && height > 0 && margins != [0; 4]).then_some(Crop { width, height, x, y })
}
