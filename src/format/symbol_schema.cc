#include "format/symbol_schema.h"

namespace opreg {
namespace {

constexpr JsonSchema kEntry = {
    .items = &kJsonScalar, .noun = "numbers in an entry", .most_items = 4};
constexpr JsonSchema kInputs = {.items = &kEntry, .noun = "inputs of a node"};
constexpr JsonSchema::Member kLinkMembers[] = {{"op", &kJsonScalar}, {"inputs", &kInputs}};

constexpr JsonSchema kNodeAttrs = {.items = &kJsonScalar, .noun = "attributes of a node"};
constexpr JsonSchema kSubgraphs = {.items = &kJsonScalar, .noun = "subgraphs of a node"};
constexpr JsonSchema::Member kNodeMembers[] = {{"op", &kJsonScalar},   {"name", &kJsonScalar},
                                               {"attrs", &kNodeAttrs}, {"attr", &kNodeAttrs},
                                               {"param", &kNodeAttrs}, {"subgraphs", &kSubgraphs}};

constexpr JsonSchema kNodes = {.items = &kJsonScalar, .noun = "nodes", .most_items = kMaxNodes};
constexpr JsonSchema kHeads = {.items = &kEntry, .noun = "heads", .most_items = kMaxNodes};
constexpr JsonSchema kTypedValue = {.items = &kJsonScalar};
constexpr JsonSchema::Member kDialectMembers[] = {{"mxnet_version", &kTypedValue},
                                                  {"is_np_shape", &kTypedValue}};
constexpr JsonSchema kDialect = {.members = kDialectMembers};
constexpr JsonSchema::Member kGraphMembers[] = {
    {"nodes", &kNodes}, {"heads", &kHeads}, {"attrs", &kDialect}};

}  // namespace

// A key may be repeated, and each takes memory.
constinit const JsonSchema kGraphSchema = {
    .members = kGraphMembers, .noun = "keys of a graph", .most_items = 6};
constinit const JsonSchema kNodeLinksSchema = {
    .members = kLinkMembers, .noun = "keys of a node", .most_items = 6};
constinit const JsonSchema kNodeSchema = {
    .members = kNodeMembers, .noun = "keys of a node", .most_items = 12};

}  // namespace opreg
