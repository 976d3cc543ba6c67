// Prints the seconds that llama.cpp takes to encode the first tile of an image, after a warm-up.
//
//     peer_images MODEL MMPROJ THREADS
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "llama.h"
#include "mtmd.h"

int main(int, char** argv) {
  llama_backend_init();
  llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  mtmd_context_params params = mtmd_context_params_default();
  params.use_gpu = false;
  params.n_threads = std::atoi(argv[3]);
  mtmd_context* context = mtmd_init_from_file(argv[2], model, params);
  if (!context) return 1;

  std::vector<unsigned char> pixels(3 * 512 * 512);
  for (unsigned char& value : pixels) value = std::rand();
  const mtmd_bitmap* bitmap = mtmd_bitmap_init(512, 512, pixels.data());
  const char* marker = mtmd_default_marker();
  const mtmd_input_text text = {marker, std::strlen(marker), false, true};
  mtmd_input_chunks* chunks = mtmd_input_chunks_init();
  if (mtmd_tokenize(context, chunks, &text, &bitmap, 1)) return 1;
  const mtmd_input_chunk* tile = mtmd_input_chunks_get(chunks, 1);  // the first is text
  if (mtmd_input_chunk_get_n_tokens(tile) != 64) return 1;

  std::chrono::duration<double> taken;
  for (int run = 0; run < 2; ++run) {
    const auto began = std::chrono::steady_clock::now();
    if (mtmd_encode_chunk(context, tile)) return 1;
    taken = std::chrono::steady_clock::now() - began;
  }
  std::printf("%f\n", taken.count());
}
