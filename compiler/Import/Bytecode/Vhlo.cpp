#include "compiler/Import/Bytecode/Vhlo.h"

#include "compiler/Dialect/Stablehlo/StablehloOps.h"

#include "llvm/ADT/StringExtras.h"

namespace ferrule::bytecode {
namespace {

using namespace stablehlo;

/// Each row gives attributes to some ops; an op has those of all its rows. Any
/// op of version 1 that is in no row has none.
constexpr std::pair<StringLiteral, StringLiteral> attributeRows[] = {
    {"all_gather_v1 all_gather_v2", "all_gather_dim"},
    {"all_gather_v1 all_gather_v2 all_reduce_v1 all_reduce_v2 "
     "collective_reduce_v1 reduce_scatter_v1",
     "channel_id replica_groups use_global_device_ids"},
    {"all_to_all_v1 all_to_all_v2",
     "channel_id concat_dimension replica_groups split_count split_dimension"},
    {"batch_norm_grad_v1 batch_norm_inference_v1 batch_norm_training_v1",
     "epsilon feature_index"},
    {"broadcast_in_dim_v1 dynamic_broadcast_in_dim_v1", "broadcast_dimensions"},
    {"broadcast_v1", "broadcast_sizes"},
    {"call_v1", "callee"},
    {"cbrt_v2 cosine_v2 exponential_v2 exponential_minus_one_v2 log_v2 "
     "log_plus_one_v2 logistic_v2 rsqrt_v2 sine_v2 sqrt_v2 tan_v2 tanh_v2",
     "result_accuracy"},
    {"cholesky_v1", "lower"},
    {"collective_broadcast_v1 collective_broadcast_v2",
     "channel_id replica_groups"},
    {"collective_broadcast_v2 collective_reduce_v1", "has_dynamic_root"},
    {"collective_permute_v1", "channel_id source_target_pairs"},
    {"compare_v1", "compare_type comparison_direction"},
    {"composite_v1 composite_v2",
     "composite_attributes decomposition name version"},
    {"concatenate_v1 get_dimension_size_v1 set_dimension_size_v1", "dimension"},
    {"constant_v1", "value"},
    {"convolution_v1 dynamic_conv_v1 dynamic_conv_v2",
     "batch_group_count feature_group_count input_batch_dimension "
     "input_feature_dimension input_spatial_dimensions "
     "kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension "
     "output_feature_dimension output_spatial_dimensions precision_config "
     "rhs_dilation window_reversal window_strides"},
    {"convolution_v1 dynamic_conv_v1", "padding"},
    {"cross-replica-sum_v1", "replica_groups"},
    {"custom_call_v1 custom_call_v2",
     "api_version backend_config call_target_name called_computations "
     "has_side_effect operand_layouts output_operand_aliases result_layouts"},
    {"custom_call_v2", "result_tilings"},
    {"dot_v1 dot_general_v1 dot_general_v2", "precision_config"},
    {"dot_general_v1 dot_general_v2",
     "lhs_batching_dimensions lhs_contracting_dimensions "
     "rhs_batching_dimensions rhs_contracting_dimensions"},
    {"dot_general_v2",
     "accumulation_type allow_imprecise_accumulation lhs_component_count "
     "lhs_precision_type num_primitive_operations rhs_component_count "
     "rhs_precision_type"},
    {"dynamic_broadcast_in_dim_v1",
     "known_expanding_dimensions known_nonexpanding_dimensions"},
    {"dynamic_gather_v1 dynamic_gather_v2 gather_v1 gather_v2",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
     "start_index_map"},
    {"dynamic_gather_v2 gather_v2",
     "operand_batching_dims start_indices_batching_dims"},
    {"dynamic_iota_v1 iota_v1", "iota_dimension"},
    {"dynamic_slice_v1 gather_v1 gather_v2", "slice_sizes"},
    {"einsum_v1 unary_einsum_v1", "einsum_config"},
    {"fft_v1", "fft_length fft_type"},
    {"func_v1", "arg_attrs function_type res_attrs sym_name sym_visibility"},
    {"get_tuple_element_v1", "index"},
    {"infeed_v1", "infeed_config layout"},
    {"map_v1 reduce_v1 reverse_v1", "dimensions"},
    {"outfeed_v1", "outfeed_config"},
    {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
    {"recv_v1 recv_v2 send_v1 send_v2",
     "channel_id channel_type is_host_transfer"},
    {"recv_v2 send_v2", "source_target_pairs"},
    {"reduce_precision_v1", "exponent_bits mantissa_bits"},
    {"reduce_scatter_v1", "scatter_dimension"},
    {"reduce_window_v1", "base_dilations window_dilations"},
    {"reduce_window_v1 select_and_scatter_v1",
     "padding window_dimensions window_strides"},
    {"rng_bit_generator_v1", "rng_algorithm"},
    {"rng_v1", "rng_distribution"},
    {"scatter_v1 scatter_v2",
     "index_vector_dim indices_are_sorted inserted_window_dims "
     "scatter_dims_to_operand_dims unique_indices update_window_dims"},
    {"scatter_v2", "input_batching_dims scatter_indices_batching_dims"},
    {"slice_v1", "limit_indices start_indices strides"},
    {"sort_v1", "dimension is_stable"},
    {"torch_index_select_v1", "batch_dims dim"},
    {"transpose_v1", "permutation"},
    {"triangular_solve_v1", "left_side lower transpose_a unit_diagonal"},
};

bool isAmong(StringRef word, StringRef words) {
  return llvm::is_contained(llvm::split(words, ' '), word);
}

bool isEmpty(Attribute value) {
  return llvm::TypeSwitch<Attribute, bool>(value)
      .Case<ArrayAttr, DenseElementsAttr, DictionaryAttr, StringAttr>(
          [](auto container) { return container.empty(); })
      .Default(false);
}

/// Whether `value` is that integer, or a tensor of nothing else.
bool isAll(Attribute value, uint64_t number) {
  APInt found;
  if (auto tensor = dyn_cast<DenseIntElementsAttr>(value);
      tensor && tensor.empty())
    return true;
  return matchPattern(value, m_ConstantInt(&found)) && found == number;
}

/// Whether leaving the attribute out of the StableHLO op means the same.
bool isDefault(StringRef op, StringRef name, Attribute value) {
  if (isAmong(name, "api_version base_dilations lhs_dilation rhs_dilation "
                    "window_dilations window_strides"))
    return isAll(value, 1);
  if (isAmong(name, "has_dynamic_root has_side_effect indices_are_sorted "
                    "is_host_transfer is_stable padding unique_indices "
                    "use_global_device_ids version window_reversal") ||
      op == "cholesky")
    return isAll(value, 0);
  if (isAmong(name, "arg_attrs backend_config called_computations "
                    "composite_attributes "
                    "known_expanding_dimensions known_nonexpanding_dimensions "
                    "layout output_operand_aliases res_attrs "
                    "result_tilings sym_visibility") ||
      isAmong(op, "recv send"))
    return isEmpty(value);
  if (op == "sort")
    return isAll(value, -1);
  if (auto kind = dyn_cast<ComparisonTypeAttr>(value))
    return kind.getValue() == ComparisonType::NOTYPE;
  if (auto accuracy = dyn_cast<ResultAccuracyAttr>(value))
    return accuracy.getAtol().isZero() && accuracy.getRtol().isZero() &&
           accuracy.getUlps() == 0 &&
           accuracy.getMode().getValue() == ResultAccuracyMode::DEFAULT;
  auto list = dyn_cast<ArrayAttr>(value);
  return name == "precision_config" && list &&
         llvm::all_of(list, [](Attribute item) {
           return item ==
                  PrecisionAttr::get(item.getContext(), Precision::DEFAULT);
         });
}

/// Takes attributes out of an op's list, to give them another form.
class Converter {
public:
  Converter(NamedAttrList &attributes, File &file)
      : attributes(attributes), file(file), context(file.context) {}

  /// Gives the attribute the kind that StableHLO has for it.
  void respell(StringRef name) {
    if (isAmong(name,
                "base_dilations broadcast_dimensions broadcast_sizes "
                "dimensions edge_padding_high edge_padding_low fft_length "
                "interior_padding known_expanding_dimensions "
                "known_nonexpanding_dimensions lhs_dilation limit_indices "
                "permutation rhs_dilation slice_sizes start_indices strides "
                "window_dilations window_dimensions window_strides"))
      attributes.set(name, DenseI64ArrayAttr::get(context, list(name)));
    else if (name == "window_reversal")
      attributes.set(name, DenseBoolArrayAttr::get(
                               context, llvm::to_vector_of<bool>(list(name))));
    else if (isAmong(name, "has_dynamic_root use_global_device_ids"))
      attributes.set(name, UnitAttr::get(context));
    else if (isAmong(name, "called_computations callee decomposition"))
      attributes.set(name, toSymbols(attributes.get(name)));
  }

  /// Gathers the fields of the structures that the op has.
  void gather(StringRef op) {
    if (isAmong(op, "convolution dynamic_conv"))
      attributes.set("dimension_numbers",
                     ConvDimensionNumbersAttr::get(
                         context, number("input_batch_dimension"),
                         number("input_feature_dimension"),
                         list("input_spatial_dimensions"),
                         number("kernel_input_feature_dimension"),
                         number("kernel_output_feature_dimension"),
                         list("kernel_spatial_dimensions"),
                         number("output_batch_dimension"),
                         number("output_feature_dimension"),
                         list("output_spatial_dimensions")));
    if (op == "dot_general") {
      attributes.set(
          "dot_dimension_numbers",
          DotDimensionNumbersAttr::get(context, list("lhs_batching_dimensions"),
                                       list("rhs_batching_dimensions"),
                                       list("lhs_contracting_dimensions"),
                                       list("rhs_contracting_dimensions")));
      gatherAlgorithm();
    }
    if (isAmong(op, "dynamic_gather gather"))
      attributes.set("dimension_numbers",
                     GatherDimensionNumbersAttr::get(
                         context, list("offset_dims"),
                         list("collapsed_slice_dims"),
                         list("operand_batching_dims"),
                         list("start_indices_batching_dims"),
                         list("start_index_map"), number("index_vector_dim")));
    if (op == "scatter")
      attributes.set("scatter_dimension_numbers",
                     ScatterDimensionNumbersAttr::get(
                         context, list("update_window_dims"),
                         list("inserted_window_dims"),
                         list("input_batching_dims"),
                         list("scatter_indices_batching_dims"),
                         list("scatter_dims_to_operand_dims"),
                         number("index_vector_dim")));
  }

  /// A collective has no kind of channel, and says zero for no channel at all.
  void gatherChannel(bool isTransfer) {
    int64_t id = number("channel_id");
    if (isTransfer || id != 0)
      attributes.set("channel_handle",
                     ChannelHandleAttr::get(
                         context, id, isTransfer ? number("channel_type") : 0));
  }

private:
  /// With no algorithm, every field is the type `none`.
  void gatherAlgorithm() {
    Attribute first = attributes.get("lhs_precision_type");
    if (first && first != TypeAttr::get(NoneType::get(context))) {
      Type lhs = type("lhs_precision_type"), rhs = type("rhs_precision_type");
      attributes.set(
          "algorithm",
          DotAlgorithmAttr::get(context, lhs, rhs, type("accumulation_type"),
                                number("lhs_component_count"),
                                number("rhs_component_count"),
                                number("num_primitive_operations"),
                                number("allow_imprecise_accumulation") != 0));
    }
    for (StringRef name : {"accumulation_type", "allow_imprecise_accumulation",
                           "lhs_component_count", "lhs_precision_type",
                           "num_primitive_operations", "rhs_component_count",
                           "rhs_precision_type"})
      attributes.erase(name);
  }

  bool require(bool condition, StringRef name, StringRef needed) {
    return file.require(condition, "'" + name + "' must be " + needed);
  }

  int64_t number(StringRef name) {
    auto value = dyn_cast_if_present<IntegerAttr>(attributes.erase(name));
    return require(bool(value), name, "an integer")
               ? value.getValue().getSExtValue()
               : 0;
  }

  Type type(StringRef name) {
    auto value = dyn_cast_if_present<TypeAttr>(attributes.erase(name));
    return require(bool(value), name, "a type") ? value.getValue()
                                                : NoneType::get(context);
  }

  /// A list that an older version of the op lacks is empty.
  SmallVector<int64_t> list(StringRef name) {
    // A splat may claim any length, and these have an item for each dimension.
    constexpr int64_t longest = 4096;
    Attribute value = attributes.erase(name);
    auto items = dyn_cast_if_present<DenseIntElementsAttr>(value);
    if (!value || !require(items && items.size() <= longest, name,
                           "a short list of integers"))
      return {};
    return llvm::map_to_vector(
        items, [](const APInt &item) { return item.getSExtValue(); });
  }

  Attribute toSymbols(Attribute value) {
    auto toSymbol = [](Attribute item) -> Attribute {
      auto name = dyn_cast<StringAttr>(item);
      return name ? FlatSymbolRefAttr::get(name) : item;
    };
    auto names = dyn_cast<ArrayAttr>(value);
    return names ? ArrayAttr::get(context, llvm::map_to_vector(names, toSymbol))
                 : toSymbol(value);
  }

  NamedAttrList &attributes;
  File &file;
  MLIRContext *context;
};

} // namespace

std::optional<VhloOp> VhloOp::lookup(StringRef name, bool inFunctionBody,
                                     MLIRContext *context) {
  SmallVector<StringRef> names;
  for (auto [ops, attributes] : attributeRows)
    if (isAmong(name, ops))
      llvm::SplitString(attributes, names);
  llvm::sort(names);

  auto [base, version] = name.rsplit("_v");
  bool isFunc =
      isAmong(base, "call func") || (base == "return" && inFunctionBody);
  auto target = RegisteredOperationName::lookup(
      ((isFunc ? "func." : "stablehlo.") + base).str(), context);
  if (!target || (names.empty() && version != "1"))
    return std::nullopt;
  return VhloOp{*target, names};
}

void VhloOp::convert(NamedAttrList &attributes, File &file) const {
  StringRef op = target.stripDialect();
  for (StringRef name : attributeNames)
    if (!file.require(bool(attributes.get(name)),
                      "'" + op + "' lacks its attribute '" + name + "'"))
      return;

  Converter converter(attributes, file);
  for (StringRef name : attributeNames) {
    // The first `dynamic_conv` has a padding that its operand overrides.
    if (isDefault(op, name, attributes.get(name)) ||
        (op == "dynamic_conv" && name == "padding"))
      attributes.erase(name);
    else
      converter.respell(name);
  }
  converter.gather(op);
  if (isa_and_present<UnitAttr>(attributes.get("replica_groups"))) {
    attributes.erase("replica_groups");
    attributes.set(
        refusalAttrName,
        StringAttr::get(
            file.context,
            "needs its replica groups to be axes of a declared mesh"));
  }
  if (llvm::is_contained(attributeNames, "channel_id"))
    converter.gatherChannel(isAmong(op, "recv send"));
  // Layouts are given for both sides or for neither.
  if (op == "custom_call" && isEmpty(attributes.get("operand_layouts")) &&
      isEmpty(attributes.get("result_layouts"))) {
    attributes.erase("operand_layouts");
    attributes.erase("result_layouts");
  }
}

} // namespace ferrule::bytecode
