// Writes llama.cpp's float32 logits, for every token id on standard input, to standard output.
//
//     peer_logits MODEL.gguf FLASH_ATTENTION(0|1) [float32]
//
// The last argument keeps the KV cache in float32.
#include <cstdio>
#include <iostream>
#include <iterator>
#include <vector>

#include "llama.h"

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) return 2;
  const std::vector<llama_token> ids(std::istream_iterator<llama_token>(std::cin), {});
  const int count = int(ids.size());

  llama_backend_init();
  llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (!model) return 1;
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = count;
  params.flash_attn_type =
      argv[2][0] == '1' ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  if (argc == 4) params.type_k = params.type_v = GGML_TYPE_F32;
  llama_context* context = llama_init_from_model(model, params);

  llama_batch batch = llama_batch_init(count, 0, 1);
  batch.n_tokens = count;
  for (int i = 0; i < count; ++i) {
    batch.token[i] = ids[i];
    batch.pos[i] = i;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = 0;
    batch.logits[i] = true;
  }
  if (!context || llama_decode(context, batch) != 0) return 1;

  const size_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  for (int i = 0; i < count; ++i) {
    std::fwrite(llama_get_logits_ith(context, i), sizeof(float), vocabulary, stdout);
  }
}
