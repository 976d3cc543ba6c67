// Writes the float32 logits of llama.cpp's multi-token head to standard output. Of the token ids on
// standard input, the model sees all but the last DRAFTED, and the head goes on alone through
// those.
//
//     peer_drafts MODEL.gguf DRAFTED
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <vector>

#include "llama.h"

namespace {

struct Context {
  Context(llama_model* model, llama_context_type type, llama_context* other) {
    llama_context_params params = llama_context_default_params();
    params.n_ctx = 512;
    params.ctx_type = type;
    params.ctx_other = other;
    params.type_k = params.type_v = GGML_TYPE_F32;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    if (!(own = llama_init_from_model(model, params))) std::exit(1);
    llama_set_embeddings_nextn(own, true, true);
    batch = llama_batch_ext_init(own);
  }

  // Gives the last hidden row.
  std::vector<float> run(llama_token token, llama_pos position, const std::vector<float>& before) {
    llama_batch_ext_clear(batch);
    const int32_t index = llama_batch_ext_add_token(batch, 0, token);
    llama_batch_ext_set_pos(batch, index, &position);
    llama_batch_ext_set_output_logits(batch, index, true);
    if (!before.empty())
      llama_batch_ext_set_embd_state(batch, 0, {before.data(), 1, before.size()});
    if (llama_process(own, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) std::exit(1);
    const float* row = llama_get_embeddings_nextn_ith(own, index);
    return {row, row + llama_model_n_embd_out(llama_get_model(own))};
  }

  llama_context* own;
  llama_batch_ext* batch;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::vector<llama_token> ids(std::istream_iterator<llama_token>(std::cin), {});
  const int known = int(ids.size()) - std::atoi(argv[2]);

  llama_backend_init();
  llama_model_params params = llama_model_default_params();
  params.load_mtp = true;
  llama_model* model = llama_model_load_from_file(argv[1], params);
  if (!model) return 1;
  Context whole(model, LLAMA_CONTEXT_TYPE_DEFAULT, nullptr);
  Context head(model, LLAMA_CONTEXT_TYPE_MTP, whole.own);

  const size_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  std::vector<float> before(llama_model_n_embd_out(model));
  for (int i = 0; i < int(ids.size()); ++i) {
    before = head.run(ids[i], i, before);
    if (i < known) {
      before = whole.run(ids[i], i, {});
    } else {
      std::fwrite(llama_get_logits_ith(head.own, 0), sizeof(float), vocabulary, stdout);
    }
  }
}
