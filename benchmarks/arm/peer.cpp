// llama.cpp's side of the count, with its default flags, which repack the weights.
//
//     peer MODEL.gguf DECODED_TOKENS PROMPT_ID...
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "llama.h"

int main(int argc, char** argv) {
  std::vector<llama_token> ids;
  for (int i = 3; i < argc; ++i) ids.push_back(std::atoi(argv[i]));

  llama_backend_init();
  llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  llama_context_params params = llama_context_default_params();
  params.n_threads = params.n_threads_batch = 1;
  llama_context* context = model ? llama_init_from_model(model, params) : nullptr;
  if (!context) return 1;

  getppid();  // at which counter.cpp prints the count
  if (llama_decode(context, llama_batch_get_one(ids.data(), int(ids.size())))) return 1;
  getppid();
  for (int i = 0; i < std::atoi(argv[2]); ++i) {
    if (llama_decode(context, llama_batch_get_one(&ids[i], 1))) return 1;
    getppid();
  }
}
