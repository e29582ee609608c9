#include "opreg/error.h"

#include <charconv>

namespace opreg {
namespace {

template <typename Real>
void AppendReal(std::string& out, Real number) {
  char text[32];
  out.append(text, std::to_chars(text, text + sizeof text, number).ptr);
}

}  // namespace

void AppendTo(std::string& out, std::string_view text) { out += text; }
void AppendTo(std::string& out, double number) { AppendReal(out, number); }
void AppendTo(std::string& out, float number) { AppendReal(out, number); }

void AppendTo(std::string& out, const std::vector<int64_t>& numbers) {
  out += '(';
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (i > 0) out += ',';
    AppendTo(out, numbers[i]);
  }
  out += ')';
}

namespace internal {

std::string Concatenate(std::initializer_list<Piece> pieces) {
  std::string text;
  for (const Piece& piece : pieces) piece.append(text, piece.value);
  return text;
}

void Throw(std::initializer_list<Piece> pieces) { throw Error(Concatenate(pieces)); }

}  // namespace internal
}  // namespace opreg
