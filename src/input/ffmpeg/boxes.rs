//! Walks the boxes of an ISO base media file and the elements of a Matroska file.

use std::fs::File;
use std::ops::Range;

use crate::platform;

/// Maximum number of siblings that are visited. The metadata that is looked up precedes any long run of fragments.
const MAX_SIBLING_COUNT: usize = 1 << 12;

#[derive(Clone, Copy)]
pub enum Syntax {
    IsoBox,
    Ebml,
}

/// The payload of a box or element. Its methods return `None` for whatever is malformed or cannot be read.
#[derive(Clone)]
pub struct Node<'a> {
    file: &'a File,
    syntax: Syntax,
    /// A box type as a big-endian number, or an element ID.
    pub id: u64,
    pub range: Range<u64>,
}

impl<'a> Node<'a> {
    pub fn from_file(file: &'a File, syntax: Syntax) -> Option<Self> {
        Some(Self { file, syntax, id: 0, range: 0..file.metadata().ok()?.len() })
    }

    /// Returns the payload without its first `byte_count` bytes.
    pub fn skip_bytes(&self, byte_count: u64) -> Self {
        Self {
            range: self.range.start.saturating_add(byte_count).min(self.range.end)..self.range.end,
            ..*self
        }
    }

    /// Consumes a big-endian number of up to 8 bytes.
    pub fn read_number(&mut self, byte_count: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        let target = bytes.get_mut(8_u64.checked_sub(byte_count)? as usize..)?;
        (byte_count <= self.range.end - self.range.start).then_some(())?;
        platform::read_exact_at(self.file, target, self.range.start).ok()?;
        self.range.start += byte_count;
        Some(u64::from_be_bytes(bytes))
    }

    pub fn read_bytes(&self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(self.range.end - self.range.start).ok()?];
        platform::read_exact_at(self.file, &mut bytes, self.range.start).ok().map(|()| bytes)
    }

    /// Consumes an EBML variable-size integer. Returns it with its length marker, and the marker.
    fn read_variable_number(&mut self) -> Option<(u64, u64)> {
        let byte_count = u64::from((self.clone().read_number(1)? as u8).leading_zeros()) + 1;
        Some((self.read_number(byte_count)?, 1 << (7 * byte_count)))
    }

    /// Consumes one child. Its size is limited to what remains, which also handles a size that means "unknown".
    fn read_child(&mut self) -> Option<Self> {
        let (id, size) = match self.syntax {
            Syntax::IsoBox => match (self.read_number(4)?, self.read_number(4)?) {
                (0, id) => (id, u64::MAX),
                (1, id) => (id, self.read_number(8)?.checked_sub(16)?),
                (size, id) => (id, size.checked_sub(8)?),
            },
            Syntax::Ebml => {
                let ((id, _), (size, marker)) = (self.read_variable_number()?, self.read_variable_number()?);
                (id, if size == 2 * marker - 1 { u64::MAX } else { size - marker })
            }
        };
        let start = self.range.start;
        *self = self.skip_bytes(size);
        Some(Self { id, range: start..self.range.start, ..*self })
    }

    pub fn iter_children(&self) -> impl Iterator<Item = Self> + use<'a> {
        let mut rest = self.clone();
        std::iter::from_fn(move || rest.read_child()).take(MAX_SIBLING_COUNT)
    }

    pub fn has_id(&self, id: &[u8]) -> bool {
        self.id == id.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    /// Returns the descendant that is reached through the first child with each ID of `path`.
    pub fn find_descendant(&self, path: &[&[u8]]) -> Option<Self> {
        path.iter().try_fold(self.clone(), |node, id| node.iter_children().find(|child| child.has_id(id)))
    }
}
