#include "lanes.h"

namespace ascend::TVM_ASCEND_SIMD {

loop::Copy copy;
loop::Fill fill;
loop::Transpose transpose;
loop::Img2col img2col;
loop::Multiply multiply;
loop::Drain drain;
loop::Convert convert;
loop::Map map;
loop::Combine combine;
loop::ReduceRows reduce_rows;
loop::Compare compare;
loop::Select select;

extern const Simd kLoops{kName,   copy, fill,    transpose,   img2col, multiply, drain,
                         convert, map,  combine, reduce_rows, compare, select};

}  // namespace ascend::TVM_ASCEND_SIMD
