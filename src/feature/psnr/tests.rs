use crate::feature::testing::assert_matches_reference;
use crate::{Chroma, Config, Format, Picture, Scorer};

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(&["psnr"], |case| {
        let planes = case.reference.iter().zip(case.distorted);
        planes
            .map(|(reference, distorted)| {
                reference.zip_with(distorted, |x, y| (x - y).pow(2)).values.iter().sum::<i64>() as u64
            })
            .collect::<Vec<_>>()
    });
}

#[test]
fn maximum_error_does_not_overflow_at_any_bit_depth() {
    for depth in 8..=16 {
        let format = Format::new(1024, 640, Chroma::Mono, depth).unwrap();
        let white =
            crate::picture::synthetic::pack_samples(format, &vec![u16::MAX >> (16 - depth); 1024 * 640]);
        let mut scorer =
            Scorer::new(&Config { features: vec!["psnr".parse().unwrap()], ..Config::default() }, format)
                .unwrap();
        scorer.push(Picture::Packed(&white), Picture::Packed(&vec![0; white.len()])).unwrap();
        assert_eq!(scorer.finish().unwrap().scores("psnr_y").unwrap(), [0.0], "{depth} bits");
    }
}
