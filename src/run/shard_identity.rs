//! What all shards of one job have in common, regardless of the machine and of the files' paths.

use std::fs::File;
use std::io;
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::group_plan::select_frame_rate;
use crate::error::{ErrorKind, Result};
use crate::input::{FrameMapping, Ladder, StreamPairInfo};
use crate::platform;
use crate::report::{ColorTags, JobIdentity, Provenance, Shard};
use crate::scorer::Config;

/// A file is identified by its length and by the hash of this many evenly spaced blocks.
const BLOCK_COUNT: u64 = 1024;
const BLOCK_BYTES: u64 = 4096;

fn compute_file_digest(path: &Path) -> Result<String> {
    let hash_blocks = || -> io::Result<String> {
        let (file, mut hasher) = (File::open(path)?, Xxh3::new());
        let file_bytes = file.metadata()?.len();
        let mut block = vec![0; BLOCK_BYTES.min(file_bytes) as usize];
        let last_offset = file_bytes - block.len() as u64;
        for index in 0..BLOCK_COUNT {
            platform::read_exact_at(&file, &mut block, last_offset * index / (BLOCK_COUNT - 1))?;
            hasher.update(&block);
        }
        Ok(format!("{file_bytes} bytes, {:016x}", hasher.digest()))
    };
    hash_blocks().map_err(|error| {
        ErrorKind::Input.because(format!("{}: cannot be read", path.display())).with_source(error)
    })
}

/// Returns the shard with its job's identity, whose keys and wording are part of the shard format.
pub fn identify_shard(
    config: &Config,
    ladder: &Ladder,
    rung_index: usize,
    pair: &StreamPairInfo,
    provenance: &Provenance,
) -> Result<Option<(Shard, JobIdentity)>> {
    let (mut identity, options) = (JobIdentity::new(), ladder.options());
    let inputs = [
        ("reference", &provenance.reference, &options.reference),
        ("distorted video", &provenance.distorted, &options.distorted),
    ];
    for ((role, input, options), path) in inputs.into_iter().zip(ladder.iter_paths(rung_index)) {
        let input = input.clone().unwrap_or_default();
        let digest = compute_file_digest(path)?;
        let mut parts = vec![format!("{digest}, {}, from frame {}", input.format, input.frames_skipped)];
        parts.extend(options.stream_index.map(|index| format!("stream {index}")));
        // Decoding is bit-exact, but a filter can differ between versions.
        parts.extend(
            input.filter.zip(input.decoder).map(|(filter, decoder)| format!("{filter} by {decoder}")),
        );
        parts.extend(
            (options.color != Default::default())
                .then(|| format!("tagged {:?}", ColorTags::from(options.color))),
        );
        parts.extend(input.conversions.into_iter().map(|conversion| conversion.step));
        identity.insert(role.into(), parts.join(", "));
    }
    if !matches!(pair.mapping, FrameMapping::Index) {
        identity.insert(
            "pairing".into(),
            if pair.alignment.pairs_by_timestamp { "by timestamp" } else { "realigned" }.into(),
        );
    }
    identity.extend(select_frame_rate(config, pair).map(|rate| ("frame rate".into(), rate.to_string())));
    let mut models = Vec::new();
    for model in &config.models {
        let source = model.path().map_or_else(|| Ok(model.label().into()), compute_file_digest)?;
        models.push(model.spec().replacen(model.label(), &source, 1));
    }
    let features = config.features.iter().map(|feature| {
        let suffix = if feature.is_convertible { "" } else { " unconverted" };
        format!("{}={}{suffix}", feature.extractor.name, feature.options.format_assignments())
    });
    let limit = options.pairing.limit.map_or("all".into(), |limit| limit.to_string());
    identity.extend([
        ("models".into(), models.join(", ")),
        ("features".into(), features.collect::<Vec<_>>().join(", ")),
        ("frames".into(), format!("{limit}, listing one in {}", config.subsample.max(1))),
        ("build".into(), provenance.build.clone()),
    ]);
    Ok(options.pairing.shard.map(|shard| (shard, identity)))
}
