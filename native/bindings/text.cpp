// The part of the module that the tokenizer and chat templates use.
#include "bindings/common.h"
#include "text/bpe.h"
#include "text/heap_limit.h"

using namespace nb::literals;

namespace ouzel {

void bind_text(nb::module_& m) {
  using Numbers = nb::ndarray<const uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  using Merges = nb::ndarray<const uint32_t, nb::shape<-1, 3>, nb::c_contig, nb::device::cpu>;
  nb::class_<Bpe>(m, "Bpe")
      .def(
          "__init__",
          [](Bpe* self, nb::bytes spellings, Numbers offsets, std::optional<Merges> merges,
             Numbers lexicon, bool prefers_whole_words) {
            std::optional<std::span<const Bpe::Merge>> listed;
            if (merges) {
              listed.emplace(reinterpret_cast<const Bpe::Merge*>(merges->data()), merges->shape(0));
            }
            new (self) Bpe({spellings.c_str(), spellings.size()}, {offsets.data(), offsets.size()},
                           listed, {lexicon.data(), lexicon.size()}, prefers_whole_words);
          },
          "spellings"_a, "offsets"_a, "merges"_a.none(), "lexicon"_a, "prefers_whole_words"_a)
      .def("spelling", &Bpe::spelling)
      .def(
          "find_merges",
          [](const Bpe& bpe, const std::vector<std::string_view>& halves,
             nb::ndarray<uint32_t, nb::shape<-1, 3>, nb::c_contig, nb::device::cpu> out) {
            for (size_t i = 0; i < out.shape(0); ++i) {
              std::ranges::copy(bpe.find_merge(halves.at(2 * i), halves.at(2 * i + 1)), &out(i, 0));
            }
          },
          "halves"_a, "out"_a)
      .def(
          "encode",
          [](const Bpe& bpe, const std::vector<std::string_view>& pieces,
             const std::vector<Bpe::Token>& ids, Bpe::Token word_id,
             std::optional<Bpe::Token> unknown, bool fuses, const Progress& progress) {
            return watched(progress, [&](Watch& watch) {
              return bpe.encode(pieces, ids, word_id, {unknown, fuses}, watch);
            });
          },
          "pieces"_a, "ids"_a, "word_id"_a, "unknown"_a.none(), "fuses"_a, "progress"_a);

  nb::class_<HeapLimit>(m, "HeapLimit")
      .def(nb::init<size_t, size_t>(), "max_bytes"_a, "max_turnover_bytes"_a)
      .def("collect",
           [](HeapLimit& limit, nb::handle iterable) {
             PyObject* items = limit.collect(iterable.ptr());
             if (!items) throw nb::python_error();
             return nb::steal<nb::list>(items);
           })
      .def("check", &HeapLimit::check);
}

}  // namespace ouzel
