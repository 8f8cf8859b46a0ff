//! Types that the host passes to kernels, with their layouts. A test compares those with the kernels' own.

use bytemuck::NoUninit;

/// One field of a `repr(C)` struct.
#[derive(Clone, Debug, PartialEq)]
#[cfg(test)]
pub struct FieldLayout {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

/// A `repr(C)` struct. The kernel's struct has the same name and the same field names.
#[derive(Clone, Debug, PartialEq)]
#[cfg(test)]
pub struct StructLayout {
    pub name: &'static str,
    pub size: usize,
    pub fields: Vec<FieldLayout>,
}

/// A kernel's parameter struct, or an element of a table. [`kernel_struct`] implements it for structs.
pub trait KernelArgument: NoUninit {
    /// Appends the layout of each struct in this type, the outermost first.
    #[cfg(test)]
    fn collect_layouts(_layouts: &mut Vec<StructLayout>) {}
}

macro_rules! implement_for_scalars {
    ($($scalar:ty),*) => { $(impl KernelArgument for $scalar {})* };
}
implement_for_scalars!(u8, u16, u32, u64, i16, i32, i64, f32, f64);

impl<T: KernelArgument, const N: usize> KernelArgument for [T; N]
where
    [T; N]: NoUninit,
{
    #[cfg(test)]
    fn collect_layouts(layouts: &mut Vec<StructLayout>) {
        T::collect_layouts(layouts);
    }
}

/// Defines a `repr(C)` struct that a kernel declares too, under the same name and with the same field names.
macro_rules! kernel_struct {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $field_type:ty,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, bytemuck::NoUninit)]
        #[repr(C)]
        $visibility struct $name {
            $($(#[$field_attribute])* $field_visibility $field: $field_type,)*
        }

        impl $crate::gpu::KernelArgument for $name {
            #[cfg(test)]
            fn collect_layouts(layouts: &mut Vec<$crate::gpu::StructLayout>) {
                let fields = vec![$($crate::gpu::FieldLayout {
                    name: stringify!($field),
                    offset: std::mem::offset_of!(Self, $field),
                    size: size_of::<$field_type>(),
                }),*];
                layouts.push($crate::gpu::StructLayout { name: stringify!($name), size: size_of::<Self>(), fields });
                $(<$field_type as $crate::gpu::KernelArgument>::collect_layouts(layouts);)*
            }
        }
    };
}
pub(crate) use kernel_struct;
