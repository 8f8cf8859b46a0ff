//! The layout and ownership of pictures.

use super::*;

fn allocate_gray_pair(width: c_uint) -> [VmafPicture; 2] {
    [0, 3].map(|value| {
        let picture = allocate_picture(VMAF_PIX_FMT_YUV420P, 8, width, 9).unwrap();
        (0..3).for_each(|plane| unsafe {
            picture.data[plane].write_bytes(value, picture.stride[plane] as usize * picture.h[plane] as usize)
        });
        picture
    })
}

fn create_mse_context() -> TestContext {
    let context = TestContext::new(0, 0, &[]);
    assert_eq!(context.use_feature(c"psnr", create_dictionary(c"enable_mse", c"true")), 0);
    context
}

#[test]
fn chroma_sizes_are_rounded_down() {
    for (pixel_format, [width, height]) in [
        (VMAF_PIX_FMT_YUV420P, [17, 10]),
        (VMAF_PIX_FMT_YUV422P, [17, 21]),
        (VMAF_PIX_FMT_YUV444P, [35, 21]),
        (VMAF_PIX_FMT_YUV400P, [0, 0]),
    ] {
        let mut picture = allocate_picture(pixel_format, 10, 35, 21).unwrap();
        assert_eq!(unsafe { picture.pix_fmt.assume_init() } as c_uint, pixel_format as c_uint);
        assert_eq!((picture.bpc, picture.w, picture.h), (10, [35, width, width], [21, height, height]));
        assert_eq!(picture.stride, picture.w.map(|width| 2 * width as isize));
        assert_eq!(picture.data.map(<*mut _>::is_null), [false, width == 0, width == 0]);
        assert_eq!(vmaf_picture_unref(Some(&mut picture)), 0);
    }
    let context = create_mse_context();
    assert_eq!(context.submit_pictures(&mut allocate_gray_pair(7), 0), 0);
    assert_eq!(context.get_feature_score(c"mse_cr", 0), Ok(9.0));
}

#[test]
fn an_invalid_format_is_rejected() {
    assert_eq!(allocate_picture(VMAF_PIX_FMT_UNKNOWN, 8, 16, 16).err(), Some(EINVAL));
    for (depth, width, height) in [(7, 16, 16), (17, 16, 16), (8, 0, 16), (8, c_uint::MAX, c_uint::MAX)] {
        assert_eq!(allocate_picture(VMAF_PIX_FMT_YUV420P, depth, width, height).err(), Some(EINVAL));
    }
}

#[test]
fn releasing_a_picture_or_its_copy_again_is_harmless() {
    let (context, mut pictures) = (create_mse_context(), allocate_gray_pair(8));
    let mut copies = pictures;
    assert_eq!(context.submit_pictures(&mut pictures, 0), 0);
    assert!(pictures.iter().all(|picture| picture.r#ref.is_null() && picture.data[0].is_null()));
    assert_eq!(context.submit_pictures(&mut copies, 1), EINVAL);
    for picture in pictures.iter_mut().chain(&mut copies) {
        assert_eq!(vmaf_picture_unref(Some(picture)), EINVAL);
    }
    assert_eq!(context.get_feature_score(c"mse_y", 0), Ok(9.0));
}

#[test]
fn after_a_failure_the_caller_owns_the_pictures() {
    let (context, [mut narrow, mut wide]) = (create_mse_context(), [8, 10].map(allocate_gray_pair));
    assert_eq!(context.submit_pictures(&mut [narrow[0], wide[1]], 4), EINVAL);
    assert_eq!(
        context.submit_pictures(&mut [VmafPicture { w: [6, 3, 3], ..narrow[0] }, narrow[1]], 4),
        EINVAL
    );
    assert_eq!(unsafe { vmaf_read_pictures(context.0, &mut narrow[0], null_mut(), 4) }, EINVAL);
    assert_eq!(context.submit_pictures(&mut wide, 4), 0);
    assert_eq!(context.submit_pictures(&mut narrow, 5), EINVAL);

    let mut pictures = allocate_gray_pair(10);
    assert_eq!(
        [4, 6, 5].map(|frame_index| context.submit_pictures(&mut pictures, frame_index)),
        [EINVAL, EINVAL, 0]
    );
    assert_eq!(context.get_feature_score(c"mse_y", 5), Ok(9.0));
    assert_eq!(narrow.each_mut().map(|picture| vmaf_picture_unref(Some(picture))), [0, 0]);
}

#[test]
fn one_picture_can_be_both_inputs() {
    let (context, mut picture) = (create_mse_context(), read_fixture_picture("reference.y4m", 0));
    let pointer = &raw mut picture;
    assert_eq!(unsafe { vmaf_read_pictures(context.0, pointer, pointer, 0) }, 0);
    assert_eq!(context.get_feature_score(c"mse_y", 0), Ok(0.0));
}

#[test]
fn fetched_pictures_have_the_configured_format_and_outlive_the_context() {
    let context = TestContext::new(0, 0, &[]);
    let fetch_picture = || get_output(|output| unsafe { vmaf_fetch_preallocated_picture(context.0, output) });
    let preallocate_pictures = |pic_cnt| {
        let pic_params =
            VmafPictureParameters { w: 6, h: 4, bpc: 12, pix_fmt: MaybeUninit::new(VMAF_PIX_FMT_YUV422P) };
        unsafe { vmaf_preallocate_pictures(context.0, VmafPictureConfiguration { pic_params, pic_cnt }) }
    };
    assert_eq!(fetch_picture().err(), Some(EINVAL));
    assert_eq!([0, 1].map(preallocate_pictures), [EINVAL, 0]);
    let pictures = [(); 2].map(|()| fetch_picture().unwrap());
    drop(context);
    for mut picture in pictures {
        assert_eq!((picture.bpc, picture.w, picture.h), (12, [6, 3, 3], [4; 3]));
        assert_eq!(vmaf_picture_unref(Some(&mut picture)), 0);
    }
}
