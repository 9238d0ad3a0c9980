// What ops as compositions need, and the standard dialects lack. Give this file to `mlir-opt --irdl-file`.
// Tensors and lists are references, as in Python: a write is seen through every value that refers to the same one.
irdl.dialect @nb {
  // An array of any dtype and shape. It may stand for a Python number, or for None where an input is optional.
  irdl.type @tensor
  // A list or a tuple of tensors.
  irdl.type @tensor_list
  // Any Python value: None, a string, a dtype, a slice, a tuple of sizes, or a value of another type after `nb.cast`.
  irdl.type @attr
  // Integers, with the scale and the zero point that say what they stand for.
  irdl.type @quantized

  irdl.operation @constant {
    %value = irdl.any
    %attr = irdl.base @nb::@attr
    %tensor = irdl.base @nb::@tensor
    %result = irdl.any_of(%attr, %tensor)
    irdl.attributes {"value" = %value}
    irdl.results(result: %result)
  }

  // An argument that a call leaves out, so that the callee's default applies.
  irdl.operation @default {
    %any = irdl.any
    irdl.results(result: %any)
  }

  // The same Python value as another type.
  irdl.operation @cast {
    %from = irdl.any
    %to = irdl.any
    irdl.operands(value: %from)
    irdl.results(result: %to)
  }

  // A scalar or an attribute, for an op that needs a tensor. A Python number still yields to the other operands' dtype.
  irdl.operation @to_tensor {
    %bool = irdl.is i1
    %int = irdl.is i64
    %float = irdl.is f64
    %attr = irdl.base @nb::@attr
    %value = irdl.any_of(%bool, %int, %float, %attr)
    %tensor = irdl.base @nb::@tensor
    irdl.operands(value: %value)
    irdl.results(result: %tensor)
  }

  irdl.operation @shape_of {
    %tensor = irdl.base @nb::@tensor
    %shape = irdl.is !shape.shape
    irdl.operands(tensor: %tensor)
    irdl.results(result: %shape)
  }

  irdl.operation @dtype_of {
    %tensor = irdl.base @nb::@tensor
    %attr = irdl.base @nb::@attr
    irdl.operands(tensor: %tensor)
    irdl.results(result: %attr)
  }

  irdl.operation @build_quantized {
    %tensor = irdl.base @nb::@tensor
    %quantized = irdl.base @nb::@quantized
    irdl.operands(raw: %tensor, scale: %tensor, zero_point: %tensor)
    irdl.results(result: %quantized)
  }

  irdl.operation @raw_of {
    %quantized = irdl.base @nb::@quantized
    %tensor = irdl.base @nb::@tensor
    irdl.operands(quantized: %quantized)
    irdl.results(result: %tensor)
  }

  irdl.operation @scale_of {
    %quantized = irdl.base @nb::@quantized
    %tensor = irdl.base @nb::@tensor
    irdl.operands(quantized: %quantized)
    irdl.results(result: %tensor)
  }

  irdl.operation @zero_point_of {
    %quantized = irdl.base @nb::@quantized
    %tensor = irdl.base @nb::@tensor
    irdl.operands(quantized: %quantized)
    irdl.results(result: %tensor)
  }

  // Python's `bool(value)`.
  irdl.operation @truth {
    %any = irdl.any
    %bool = irdl.is i1
    irdl.operands(value: %any)
    irdl.results(result: %bool)
  }

  irdl.operation @is_none {
    %any = irdl.any
    %bool = irdl.is i1
    irdl.operands(value: %any)
    irdl.results(result: %bool)
  }

  // The items have one type: tensors give a list of tensors, and attributes an attribute.
  irdl.operation @build_list {
    %tensor = irdl.base @nb::@tensor
    %tensors = irdl.base @nb::@tensor_list
    %attr = irdl.base @nb::@attr
    %item = irdl.any_of(%tensor, %attr)
    %list = irdl.any_of(%tensors, %attr)
    irdl.operands(items: variadic %item)
    irdl.results(result: %list)
  }

  irdl.operation @build_tuple {
    %tensor = irdl.base @nb::@tensor
    %tensors = irdl.base @nb::@tensor_list
    %attr = irdl.base @nb::@attr
    %item = irdl.any_of(%tensor, %attr)
    %tuple = irdl.any_of(%tensors, %attr)
    irdl.operands(items: variadic %item)
    irdl.results(result: %tuple)
  }

  irdl.operation @append {
    %tensors = irdl.base @nb::@tensor_list
    %attr = irdl.base @nb::@attr
    %list = irdl.any_of(%tensors, %attr)
    %item = irdl.any
    irdl.operands(list: %list, item: %item)
  }

  irdl.operation @extend {
    %tensors = irdl.base @nb::@tensor_list
    %attr = irdl.base @nb::@attr
    %list = irdl.any_of(%tensors, %attr)
    %items = irdl.any_of(%tensors, %attr)
    irdl.operands(list: %list, items: %items)
  }

  // How many items a loop over the value would see.
  irdl.operation @length {
    %any = irdl.any
    %int = irdl.is i64
    irdl.operands(sequence: %any)
    irdl.results(result: %int)
  }

  // The item that such a loop would see at a position, which counts from the end if it is negative.
  irdl.operation @get_element {
    %any = irdl.any
    %int = irdl.is i64
    %tensor = irdl.base @nb::@tensor
    %attr = irdl.base @nb::@attr
    %item = irdl.any_of(%tensor, %attr)
    irdl.operands(sequence: %any, position: %int)
    irdl.results(result: %item)
  }
}
