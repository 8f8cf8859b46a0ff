/* libvmaf has a header of this name. All declarations are in libvmaf.h. */
#include "libvmaf.h"
