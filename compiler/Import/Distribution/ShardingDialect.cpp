// As much of Shardy's `sdy` dialect as it takes to read what JAX writes.

#include "compiler/Import/Distribution/Mesh.h"
#include "compiler/Import/Passes.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/Support/Regex.h"

namespace ferrule::importer {
namespace {

using Delimiter = AsmParser::Delimiter;
using Items = SmallVector<Attribute>;
using ItemParser = ParseResult (*)(AsmParser &, Items &);

/// Skips the rest of a description, and its closing `>`.
ParseResult skipRest(AsmParser &parser) {
  constexpr ParseResult (AsmParser::*punctuation[])() = {
      &AsmParser::parseOptionalLSquare, &AsmParser::parseOptionalRSquare,
      &AsmParser::parseOptionalLBrace,  &AsmParser::parseOptionalRBrace,
      &AsmParser::parseOptionalLParen,  &AsmParser::parseOptionalRParen,
      &AsmParser::parseOptionalComma,   &AsmParser::parseOptionalColon,
      &AsmParser::parseOptionalEqual,   &AsmParser::parseOptionalQuestion};
  std::string word;
  APInt number;
  while (failed(parser.parseOptionalGreater())) {
    bool skipped = llvm::any_of(punctuation,
                                [&](auto parse) {
                                  return succeeded((parser.*parse)());
                                }) ||
                   succeeded(parser.parseOptionalKeywordOrString(&word));
    if (!skipped && parser.parseInteger(number))
      return failure();
  }
  return success();
}

// Each of these appends one attribute, in the form that Mesh.h gives.

ParseResult append(AsmParser &parser, Items &out, ArrayRef<Attribute> fields) {
  out.push_back(parser.getBuilder().getArrayAttr(fields));
  return success();
}

ParseResult number(AsmParser &parser, Items &out) {
  int64_t value = 0;
  ParseResult result = parser.parseInteger(value);
  out.push_back(parser.getBuilder().getI64IntegerAttr(value));
  return result;
}

ParseResult name(AsmParser &parser, Items &out) {
  std::string text;
  ParseResult result = parser.parseString(&text);
  out.push_back(parser.getBuilder().getStringAttr(text));
  return result;
}

template <ItemParser Item, Delimiter Brackets = Delimiter::Square>
ParseResult list(AsmParser &parser, Items &out) {
  Items items;
  return failure(parser.parseCommaSeparatedList(Brackets, [&] {
    return Item(parser, items);
  }) || append(parser, out, items));
}

/// `"x"=2`
ParseResult sizedAxis(AsmParser &parser, Items &out) {
  Items fields;
  return failure(name(parser, fields) || parser.parseEqual() ||
                 number(parser, fields) || append(parser, out, fields));
}

/// `<["x"=2], device_ids=[1, 0]>`
ParseResult mesh(AsmParser &parser, Items &out) {
  Items fields;
  if (parser.parseLess() || list<sizedAxis>(parser, fields))
    return failure();
  if (failed(parser.parseOptionalComma()))
    fields.push_back(parser.getBuilder().getArrayAttr({}));
  else if (parser.parseKeyword("device_ids") || parser.parseEqual() ||
           list<number>(parser, fields))
    return failure();
  return failure(parser.parseGreater() || append(parser, out, fields));
}

/// `"x"`, `"x":(2)4`, or a `?` that adds nothing.
ParseResult axis(AsmParser &parser, Items &out) {
  Items fields;
  if (succeeded(parser.parseOptionalQuestion()))
    return success();
  return failure(name(parser, fields) ||
                 (succeeded(parser.parseOptionalColon()) &&
                  (parser.parseLParen() || number(parser, fields) ||
                   parser.parseRParen() || number(parser, fields))) ||
                 append(parser, out, fields));
}

/// `{"x", "y"}p1`
ParseResult dimension(AsmParser &parser, Items &out) {
  ParseResult result = list<axis, Delimiter::Braces>(parser, out);
  StringRef priority;
  (void)parser.parseOptionalKeyword(&priority);
  return result;
}

/// `<@mesh, [{"x"}, {}], ...>`
ParseResult sharding(AsmParser &parser, Items &out) {
  Items fields;
  StringAttr symbol;
  if (parser.parseLess())
    return failure();
  if (succeeded(parser.parseOptionalSymbolName(symbol)))
    fields.push_back(symbol);
  else if (parser.parseKeyword("mesh") || mesh(parser, fields))
    return failure();
  return failure(parser.parseComma() || list<dimension>(parser, fields) ||
                 skipRest(parser) || append(parser, out, fields));
}

/// `sdy.mesh @name = <...>`
ParseResult parseMesh(OpAsmParser &parser, OperationState &state) {
  StringAttr symbol;
  Items parsed;
  if (parser.parseSymbolName(symbol) || parser.parseEqual() ||
      mesh(parser, parsed))
    return failure();
  declareMesh(symbol, parsed.front());
  return parser.parseOptionalAttrDict(state.attributes);
}

/// `sdy.sharding_constraint %x <...> : type`
ParseResult parseConstraint(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand operand;
  Items ignored;
  return failure(
      parser.parseOperand(operand) || sharding(parser, ignored) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(state.types.emplace_back()) ||
      parser.resolveOperand(operand, state.types.back(), state.operands));
}

/// `sdy.manual_computation(%x) in_shardings=[...] out_shardings=[...]
/// manual_axes={...} (%part: type) {...} : (types) -> types`
ParseResult parseManualComputation(OpAsmParser &parser, OperationState &state) {
  auto field = [&](StringRef key, ItemParser parse) -> ParseResult {
    Items parsed;
    if (parser.parseKeyword(key) || parser.parseEqual() ||
        parse(parser, parsed))
      return failure();
    state.addAttribute(key, parsed.front());
    return success();
  };
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<OpAsmParser::Argument> parts;
  FunctionType type;
  if (parser.parseOperandList(operands, Delimiter::Paren) ||
      field("in_shardings", list<sharding>) ||
      field("out_shardings", list<sharding>) ||
      field("manual_axes", list<name, Delimiter::Braces>) ||
      parser.parseArgumentList(parts, Delimiter::Paren, /*allowType=*/true) ||
      parser.parseRegion(*state.addRegion(), parts) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type))
    return failure();
  state.addTypes(type.getResults());
  return parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(),
                                state.operands);
}

/// `sdy.return %x, %y : types`
ParseResult parseReturn(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  return failure(parser.parseOperandList(operands) ||
                 parser.parseOptionalAttrDict(state.attributes) ||
                 parser.parseOptionalColonTypeList(types) ||
                 parser.resolveOperands(operands, types, parser.getNameLoc(),
                                        state.operands));
}

/// For each match in `text`, a list of what the pattern's groups captured: a
/// name if it is quoted, and else a number.
ArrayAttr scan(StringRef text, StringRef pattern, Builder &builder) {
  llvm::Regex regex(pattern);
  Items all;
  for (SmallVector<StringRef> found; regex.match(text, &found);
       text = text.drop_front(found[0].end() - text.begin())) {
    Items fields;
    for (StringRef capture : llvm::drop_begin(found)) {
      if (int64_t value = 0; !capture.getAsInteger(10, value))
        fields.push_back(builder.getI64IntegerAttr(value));
      else if (capture.starts_with('"'))
        fields.push_back(builder.getStringAttr(capture.trim('"')));
    }
    all.push_back(fields.size() == 1 && isa<IntegerAttr>(fields[0])
                      ? fields[0]
                      : builder.getArrayAttr(fields));
  }
  return builder.getArrayAttr(all);
}

/// `replica_group_mesh_axes<mesh = (@name | #stablehlo.mesh<...>), axes =
/// [#stablehlo.axis_ref<name = "x", sub_axis_info = (1)2>]>`, as numbers.
Attribute parseGroups(DialectAsmParser &parser, StringRef text) {
  Builder &builder = parser.getBuilder();
  StringRef given = text.split('=').second.ltrim();
  Attribute reference =
      given.consume_front("@")
          ? Attribute(
                builder.getStringAttr(given.split(',').first.rtrim().trim('"')))
          : builder.getArrayAttr(
                {scan(given,
                      R"(mesh_axis<name *= *("[^"]*"), *size *= *([0-9]+))",
                      builder),
                 scan(given.split("device_ids").second.split('>').first,
                      "([0-9]+)", builder)});
  ArrayAttr axes = scan(text,
                        R"(axis_ref<name *= *("[^"]*"))"
                        R"((, *sub_axis_info *= *\(([0-9]+)\)([0-9]+))?)",
                        builder);
  std::optional<Mesh> found = findMesh(reference);
  Attribute groups = found ? found->groupsAlong(axes.getValue()) : nullptr;
  if (!groups)
    parser.emitError(parser.getNameLoc())
        << "replica groups need distinct axes of a mesh that is declared "
           "before them";
  return groups;
}

struct ShardingDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ShardingDialect)

  explicit ShardingDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context,
                TypeID::get<ShardingDialect>()) {
    allowUnknownOperations();
  }

  static constexpr StringLiteral getDialectNamespace() { return "sdy"; }

  /// A sharding in an attribute is only ever dropped.
  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    StringRef text = parser.getFullSymbolSpec();
    return text.starts_with("replica_group_mesh_axes<")
               ? parseGroups(parser, text)
               : StringAttr::get(getContext(), text);
  }

  std::optional<ParseOpHook>
  getParseOperationHook(StringRef op) const override {
    auto *parse =
        llvm::StringSwitch<decltype(&parseMesh)>(op)
            .Case("sdy.mesh", parseMesh)
            .Cases({"sdy.sharding_constraint", "sdy.reshard"}, parseConstraint)
            .Case("sdy.manual_computation", parseManualComputation)
            .Case("sdy.return", parseReturn)
            .Default(nullptr);
    return parse ? std::optional(ParseOpHook(*parse)) : std::nullopt;
  }

  DenseMap<StringAttr, Attribute> meshes;
};

} // namespace

void declareMesh(StringAttr name, Attribute mesh) {
  name.getContext()->getOrLoadDialect<ShardingDialect>()->meshes[name] = mesh;
}

std::optional<Mesh> findMesh(Attribute reference) {
  if (auto symbol = dyn_cast_if_present<FlatSymbolRefAttr>(reference))
    reference = symbol.getAttr();
  if (auto symbol = dyn_cast_if_present<StringAttr>(reference))
    reference =
        symbol.getContext()->getOrLoadDialect<ShardingDialect>()->meshes.lookup(
            symbol);
  return Mesh::from(reference);
}

void registerShardingDialect(DialectRegistry &registry) {
  registry.insert<ShardingDialect>();
}

} // namespace ferrule::importer
