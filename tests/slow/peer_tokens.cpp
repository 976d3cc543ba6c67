// Prints llama.cpp's ids, a line for each text on standard input. The byte 0xFF ends a text.
#include <iostream>
#include <string>
#include <vector>

#include "llama.h"

int main(int, char** arguments) {
  llama_model_params params = llama_model_default_params();
  params.vocab_only = true;
  const llama_model* model = llama_model_load_from_file(arguments[1], params);
  if (!model) return 1;
  for (std::string text; std::getline(std::cin, text, '\xff');) {
    std::vector<llama_token> ids(text.size());
    ids.resize(llama_tokenize(llama_model_get_vocab(model), text.data(), text.size(), ids.data(),
                              ids.size(), /*add_special=*/false, /*parse_special=*/true));
    for (const llama_token id : ids) std::cout << id << ' ';
    std::cout << '\n';
  }
}
