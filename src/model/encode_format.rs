//! Tells a model's CAMBI the format of an encode that was scaled or deepened before scoring.

use super::Model;

/// The minimum `enc_width` and `enc_height`. CAMBI also needs one side of [`MIN_LONG_SIDE`].
const MIN_SIDE: usize = 144;
const MIN_LONG_SIDE: usize = 216;
const MAX_SIDE: usize = 7680;

/// The properties in which an encode differs from the scored format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct EncodeFormat {
    pub size: Option<[usize; 2]>,
    pub depth: Option<u32>,
}

impl Model {
    /// Whether it has CAMBI and no conversion target, with which its options are libvmaf's.
    pub(crate) fn takes_encode_format(&self) -> bool {
        self.conversion_target().is_none() && self.features().any(|feature| feature.extractor.name == "cambi")
    }

    /// Sets CAMBI's `enc_width`, `enc_height` and `enc_bitdepth`, except where the model or an override has.
    pub(crate) fn with_encode_format(&self, format: EncodeFormat) -> Self {
        let mut model = self.clone();
        let inputs = model.predictors.iter_mut().flat_map(|predictor| &mut predictor.inputs);
        for input in
            inputs.filter(|input| self.takes_encode_format() && input.feature.extractor.name == "cambi")
        {
            let mut feature = input.feature.clone();
            let options = &mut feature.options;
            if let Some(size) =
                format.size.filter(|_| !options.is_enabled("enc_width") && !options.is_enabled("enc_height"))
            {
                let mut size = size.map(|side| side.clamp(MIN_SIDE, MAX_SIDE));
                let long_axis = usize::from(size[1] > size[0]);
                size[long_axis] = size[long_axis].max(MIN_LONG_SIDE);
                options.set_number("enc_width", size[0] as f64);
                options.set_number("enc_height", size[1] as f64);
            }
            if let Some(depth) = format.depth.filter(|_| !options.is_enabled("enc_bitdepth")) {
                options.set_number("enc_bitdepth", depth.into());
            }
            input.set_feature(feature);
        }
        model
    }
}
