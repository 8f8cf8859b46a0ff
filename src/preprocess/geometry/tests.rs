use fastrand::Rng;

use super::*;
use crate::picture::synthetic::{Content, generate_reference};
use crate::preprocess::testing::{SUBSAMPLINGS, assert_devices_match_cpu, get_plane, run_at_every_level};

/// Returns seeded stages, each with an input frame.
fn generate_cases(count: usize) -> impl Iterator<Item = (GeometryConversion, Vec<u16>)> {
    let mut rng = Rng::with_seed(5);
    (0..count).filter_map(move |index| {
        let orientation = Orientation { is_mirrored: index % 8 >= 4, quarter_turns: (index % 4) as u8 };
        let chroma = SUBSAMPLINGS.get(index % 7).map_or(Chroma::Mono, |&chroma| chroma);
        let [width, height] = [(); 2].map(|()| *rng.choice(&[1, 2, 7, 16, 33, 64, 75, 150]).unwrap());
        let format = Format::new(width, height, chroma, [8, 10, 16][index % 3]).unwrap();
        let mut area = Preprocessing { orientation, ..Preprocessing::default() }.get_area(format).unwrap();
        if rng.bool() {
            let (x, y) = (rng.usize(..area.width), rng.usize(..area.height));
            area =
                Crop { width: rng.usize(1..=area.width - x), height: rng.usize(1..=area.height - y), x, y };
        }
        let samples = generate_reference(format, Content::Noise, &mut rng);
        (chroma != Chroma::Yuv411 || !orientation.is_transposed())
            .then(|| (GeometryConversion::new(format, orientation, area).unwrap(), samples))
    })
}

#[test]
fn each_plane_is_mirrored_then_rotated_then_cropped() {
    for (stage, samples) in generate_cases(500) {
        let GeometryConversion { input_format, output_format, orientation, area } = stage;
        let mut expected = Vec::<u16>::new();
        for plane in 0..input_format.planes() {
            let rows = get_plane(input_format, &samples, plane).chunks(input_format.plane_size(plane).0);
            let mut rows: Vec<_> = rows.map(<[u16]>::to_vec).collect();
            if orientation.is_mirrored {
                rows.iter_mut().for_each(|row| row.reverse());
            }
            for _ in 0..orientation.quarter_turns {
                rows = (0..rows[0].len()).map(|x| rows.iter().rev().map(|row| row[x]).collect()).collect();
            }
            let factors = if plane == 0 { [1, 1] } else { output_format.chroma.factors() };
            let (width, height) = output_format.plane_size(plane);
            let rows = &rows[area.y / factors[1]..][..height];
            expected.extend(rows.iter().flat_map(|row| &row[area.x / factors[0]..][..width]));
        }
        let actual = run_at_every_level(&stage, input_format, &samples);
        assert!(actual == expected, "{input_format}, {orientation:?}, {area}");
    }
}

#[test]
fn a_quarter_turn_is_clockwise_and_transposes_the_subsampling() {
    let orientation = Orientation { is_mirrored: false, quarter_turns: 1 };
    let create_stage = |chroma, area: &str| {
        let format = Format::new(4, 2, chroma, 10).unwrap().with_full_range(true);
        GeometryConversion::new(format, orientation, area.parse().unwrap())
    };
    let stage = create_stage(Chroma::Yuv422, "2:4:0:0").unwrap();
    assert_eq!(stage.output_format(), Format::new(2, 4, Chroma::Yuv440, 10).unwrap().with_full_range(true));
    let actual = run_at_every_level(&stage, stage.input_format, &Vec::from_iter(0..16));
    assert_eq!(actual, [4, 0, 5, 1, 6, 2, 7, 3, 10, 8, 11, 9, 14, 12, 15, 13]);
    assert_eq!(create_stage(Chroma::Yuv440, "2:4:0:0").unwrap().output_format().chroma, Chroma::Yuv422);

    let get_message = |chroma, area| create_stage(chroma, area).err().unwrap().to_string();
    assert_eq!(get_message(Chroma::Yuv411, "2:4:0:0"), "cannot rotate 4:1:1 chroma by 90 degrees");
    assert!(get_message(Chroma::Yuv420, "4:2:0:0").contains("exceeds the 2x4 picture"));
}

#[test]
#[ignore = "needs a device"]
fn on_device_geometry_matches_the_cpu() {
    for (stage, samples) in generate_cases(72) {
        assert_devices_match_cpu(&stage, stage.input_format, &samples);
    }
}
