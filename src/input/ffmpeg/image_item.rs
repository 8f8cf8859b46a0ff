//! Reads the primary item of an AVIF still image (ISO/IEC 23008-12). Versions of ffmpeg differ in whether they report
//! its transformations, and in whether they reject a grid, decode its tiles separately or assemble them.

use std::fs::File;

use super::aperture::{Margins, parse_clean_aperture};
use super::boxes::{Node, Syntax};
use crate::picture::Orientation;

const TEMPORAL_DELIMITER_OBU: [u8; 2] = [0x12, 0];

pub struct ImageItem<'a> {
    root: Node<'a>,
    meta: Node<'a>,
    id: u64,
}

pub struct Grid {
    /// The numbers of columns and rows.
    pub tile_counts: [u64; 2],
    pub size: [usize; 2],
    /// An AV1 bitstream with one frame for each tile, row by row.
    pub bitstream: Vec<u8>,
}

/// Consumes the version and flags of a full box, and returns the version.
fn read_version(node: &mut Node) -> Option<u64> {
    Some(node.read_number(4)? >> 24)
}

/// Consumes a number that has 4 bytes if `is_wide`, and otherwise 2.
fn read_field(node: &mut Node, is_wide: bool) -> Option<u64> {
    node.read_number(if is_wide { 4 } else { 2 })
}

impl<'a> ImageItem<'a> {
    /// Returns `None` if `file` has tracks, or no primary item.
    pub fn find_primary(file: &'a File) -> Option<Self> {
        let root = Node::from_file(file, Syntax::IsoBox)
            .filter(|root| root.find_descendant(&[b"moov"]).is_none())?;
        let meta = root.find_descendant(&[b"meta"])?.skip_bytes(4);
        let mut primary = meta.find_descendant(&[b"pitm"])?;
        let is_wide = read_version(&mut primary)? > 0;
        Some(Self { id: read_field(&mut primary, is_wide)?, root, meta })
    }

    pub fn is_grid(&self) -> bool {
        self.find_type(self.id) == Some(*b"grid")
    }

    fn find_type(&self, id: u64) -> Option<[u8; 4]> {
        let mut list = self.meta.find_descendant(&[b"iinf"])?;
        let is_wide = read_version(&mut list)? > 0;
        read_field(&mut list, is_wide)?;
        list.iter_children().find_map(|mut entry| {
            let is_wide = read_version(&mut entry)? > 2;
            (read_field(&mut entry, is_wide)? == id).then_some(())?;
            Some((entry.skip_bytes(2).read_number(4)? as u32).to_be_bytes())
        })
    }

    fn find_property(&self, name: &[u8]) -> Option<Node<'a>> {
        let properties: Vec<_> = self.meta.find_descendant(&[b"iprp", b"ipco"])?.iter_children().collect();
        let mut list = self.meta.find_descendant(&[b"iprp", b"ipma"])?;
        let version_and_flags = list.read_number(4)?;
        let index_bytes = 1 + (version_and_flags & 1);
        for _ in 0..list.read_number(4)? {
            let id = read_field(&mut list, version_and_flags >> 24 > 0)?;
            for _ in 0..list.read_number(1)? {
                // The index starts at 1, and its top bit marks an essential property.
                let index = list.read_number(index_bytes)? & ((1 << (8 * index_bytes - 1)) - 1);
                let property = properties.get((index as usize).wrapping_sub(1));
                if id == self.id && property.is_some_and(|property| property.has_id(name)) {
                    return property.cloned();
                }
            }
        }
        None
    }

    /// The item is turned counterclockwise, and then mirrored top to bottom (axis 0) or left to right (axis 1).
    pub fn read_orientation(&self) -> Orientation {
        let read_byte = |name| Some(self.find_property(name)?.read_number(1)? as u8);
        let turns = read_byte(b"irot").unwrap_or(0) & 3;
        match read_byte(b"imir") {
            None => Orientation { is_mirrored: false, quarter_turns: (4 - turns) % 4 },
            Some(axis) => Orientation { is_mirrored: true, quarter_turns: (turns + 2 * (!axis & 1)) % 4 },
        }
    }

    pub fn read_margins(&self, size: [usize; 2]) -> Option<Margins> {
        parse_clean_aperture(self.find_property(b"clap")?, size)
    }

    /// Returns each item's ID with one of its extents, in order.
    fn list_extents(&self) -> Option<Vec<(u64, Node<'a>)>> {
        const MAX_EXTENT_COUNT: usize = 1 << 16;
        let (mut list, mut extents) = (self.meta.find_descendant(&[b"iloc"])?, Vec::new());
        let (version, field_sizes) = (read_version(&mut list)?, list.read_number(2)?);
        let [offset_bytes, length_bytes, base_bytes, index_bytes] =
            [12, 8, 4, 0].map(|shift| field_sizes >> shift & 15);
        let inline_data = self.meta.find_descendant(&[b"idat"]);
        for _ in 0..read_field(&mut list, version > 1)? {
            let id = read_field(&mut list, version > 1)?;
            let is_inline = version > 0 && list.read_number(2)? & 15 == 1;
            let source = if is_inline { inline_data.as_ref()? } else { &self.root };
            list = list.skip_bytes(2);
            let base = source.skip_bytes(list.read_number(base_bytes)?);
            for _ in 0..list.read_number(2)? {
                list = list.skip_bytes(if version > 0 { index_bytes } else { 0 });
                let mut extent = base.skip_bytes(list.read_number(offset_bytes)?);
                if let length @ 1.. = list.read_number(length_bytes)? {
                    extent.range.end = extent.skip_bytes(length).range.start;
                }
                (extents.len() < MAX_EXTENT_COUNT).then(|| extents.push((id, extent)))?;
            }
        }
        Some(extents)
    }

    /// Returns `None` if the grid is malformed, or its tiles are not AV1.
    pub fn read_grid(&self) -> Option<Grid> {
        let extents = self.list_extents()?;
        let iter_extents = |id| extents.iter().filter(move |extent| extent.0 == id).map(|extent| &extent.1);
        let mut descriptor = iter_extents(self.id).next()?.clone();
        let is_wide = descriptor.read_number(2)? & 1 == 1;
        let (row_count, column_count) = (descriptor.read_number(1)? + 1, descriptor.read_number(1)? + 1);
        let size =
            [read_field(&mut descriptor, is_wide)? as usize, read_field(&mut descriptor, is_wide)? as usize];

        let mut references = self.meta.find_descendant(&[b"iref"])?;
        let is_wide = read_version(&mut references)? > 0;
        let mut tile_ids =
            references.iter_children().filter(|child| child.has_id(b"dimg")).find_map(|mut child| {
                (read_field(&mut child, is_wide)? == self.id).then(|| child.skip_bytes(2))
            })?;
        let mut bitstream = Vec::new();
        for _ in 0..row_count * column_count {
            let id = read_field(&mut tile_ids, is_wide).filter(|&id| self.find_type(id) == Some(*b"av01"))?;
            let start = bitstream.len();
            for extent in iter_extents(id) {
                // Tiles may share their data, but not so much that the bitstream exhausts memory.
                (bitstream.len() as u64 <= self.root.range.end.max(1 << 28)).then_some(())?;
                bitstream.extend(extent.read_bytes()?);
            }
            if !bitstream[start..].starts_with(&TEMPORAL_DELIMITER_OBU) {
                bitstream.splice(start..start, TEMPORAL_DELIMITER_OBU);
            }
        }
        Some(Grid { tile_counts: [column_count, row_count], size, bitstream })
    }
}
