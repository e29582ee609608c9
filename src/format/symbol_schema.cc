#include "format/symbol_schema.h"

namespace opreg {
namespace {

constexpr JsonSchema kEntry = {.items = &kJsonScalar, .noun = "numbers in an entry"};
constexpr JsonSchema kInputs = {.items = &kEntry, .noun = "inputs of a node"};
constexpr JsonSchema kNodeAttrs = {.items = &kJsonScalar, .noun = "attributes of a node"};
constexpr JsonSchema kSubgraphs = {.items = &kSymbolSchema, .noun = "subgraphs of a node"};
constexpr JsonSchema::Member kNodeMembers[] = {{"op", &kJsonScalar},      {"name", &kJsonScalar},
                                               {"inputs", &kInputs},      {"attrs", &kNodeAttrs},
                                               {"attr", &kNodeAttrs},     {"param", &kNodeAttrs},
                                               {"subgraphs", &kSubgraphs}};
constexpr JsonSchema kNode = {.members = kNodeMembers, .noun = "keys of a node"};

constexpr JsonSchema kNodes = {.items = &kNode, .noun = "nodes", .most_items = kMaxNodes};
constexpr JsonSchema kHeads = {.items = &kEntry, .noun = "heads", .most_items = kMaxValues};
constexpr JsonSchema kTypedValue = {.items = &kJsonScalar};
constexpr JsonSchema::Member kDialectMembers[] = {{"mxnet_version", &kTypedValue},
                                                  {"is_np_shape", &kTypedValue}};
constexpr JsonSchema kDialect = {.members = kDialectMembers};
constexpr JsonSchema::Member kGraphMembers[] = {
    {"nodes", &kNodes}, {"heads", &kHeads}, {"attrs", &kDialect}};

}  // namespace

constinit const JsonSchema kSymbolSchema = {.members = kGraphMembers, .noun = "keys of a graph"};

}  // namespace opreg
