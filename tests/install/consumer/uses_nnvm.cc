#include <nnvm/op.h>

#include <cstdio>

NNVM_REGISTER_OP(add).set_num_inputs(2).set_attr_parser([](nnvm::NodeAttrs* attrs) {
  attrs->parsed = 5U;
});

int main() {
  nnvm::NodeAttrs attrs;
  attrs.op = nnvm::Op::Get("add");
  attrs.op->attr_parser(&attrs);
  std::printf("%u\n", attrs.op->num_inputs + nnvm::get<unsigned>(attrs.parsed));
}
