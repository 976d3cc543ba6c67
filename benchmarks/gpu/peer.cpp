// llama.cpp's side of a case: random tokens, with no sampling. For each SETTING it prints tokens a
// second, in the prompt and in decoding. With a cache, the experts stay in pinned RAM.
//
//     peer MODEL.gguf PROMPT WARMUP DECODED THREADS SETTING...
//     SETTING: UBATCH,MOE_CACHE_MIB,MOE_CACHE_CPU_SHARE
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "llama.h"

namespace {

struct Setting {
  unsigned ubatch = 0, cache_mib = 0;
  float cpu_share = 0;
  explicit Setting(const char* text) {
    std::sscanf(text, "%u,%u,%f", &ubatch, &cache_mib, &cpu_share);
  }
};

double tokens_per_second(llama_context* context, int steps, int rows) {
  static std::mt19937 dice;
  const auto began = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step) {
    std::vector<llama_token> ids(rows);
    for (llama_token& id : ids) id = 1000 + dice() % 149'000;
    if (llama_decode(context, llama_batch_get_one(ids.data(), rows))) std::exit(1);
    llama_synchronize(context);
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - began;
  return steps * rows / time.count();
}

}  // namespace

int main(int argc, char** argv) {
  const int prompt = std::atoi(argv[2]), warmup = std::atoi(argv[3]), decoded = std::atoi(argv[4]);
  llama_backend_init();
  const llama_model_tensor_buft_override in_ram[] = {{"_exps", ggml_backend_cpu_buffer_type()}, {}};
  llama_model_params loading = llama_model_default_params();
  if (Setting(argv[6]).cache_mib) {
    loading.tensor_buft_overrides = in_ram, loading.load_mode = LLAMA_LOAD_MODE_NONE;
  }
  llama_model* model = llama_model_load_from_file(argv[1], loading);
  if (!model) return 1;

  for (int i = 6; i < argc; ++i) {
    const Setting setting(argv[i]);
    llama_context_params params = llama_context_default_params();
    params.n_ctx = prompt + warmup + decoded, params.n_batch = prompt;
    params.n_ubatch = setting.ubatch, params.n_outputs_max = 1, params.swa_full = false;
    params.n_threads = params.n_threads_batch = std::atoi(argv[5]);
    params.moe_cache_size = size_t(setting.cache_mib) << 20;
    params.moe_cache_cpu_share = setting.cpu_share;
    llama_context* context = llama_init_from_model(model, params);
    if (!context) return 1;
    tokens_per_second(context, 1, setting.ubatch);  // loads the kernels
    llama_memory_clear(llama_get_memory(context), false);

    const double prefill = tokens_per_second(context, 1, prompt);
    tokens_per_second(context, warmup, 1);
    std::printf("%f %f\n", prefill, tokens_per_second(context, decoded, 1));
    std::fflush(stdout);
    llama_free(context);
  }
}
