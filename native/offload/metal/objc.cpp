#include "offload/metal/objc.h"

#include "offload/gpu.h"
#include "platform/library.h"

namespace ouzel::offload::mtl {

void Releaser::operator()(Object* object) const {
  const Pool pool(*objc);
  objc->send(object, kRelease);
}

ObjC::ObjC(const std::vector<std::string>& libraries) {
  for (const std::string& name : libraries) {
    libraries_.push_back(open_library(name.c_str()));
    if (!libraries_.back()) throw Failure("Metal needs a Mac");
  }
  send_ = reinterpret_cast<decltype(send_)>(find("objc_msgSend"));
  find_selector_ = reinterpret_cast<decltype(find_selector_)>(find("sel_registerName"));
  find_class_ = reinterpret_cast<decltype(find_class_)>(find("objc_lookUpClass"));
}

void* ObjC::find(const char* symbol) const {
  for (void* library : libraries_) {
    if (void* found = find_symbol(library, symbol)) return found;
  }
  throw Failure(std::string("this system's Metal lacks ") + symbol);
}

String* ObjC::string(const std::string& text) const {
  String* made = send(kStringClass, kStringWith, text.c_str(), StringEncoding::kUTF8);
  if (!made) throw Failure("a kernel's source is damaged");  // Metal would abort on a null string
  return made;
}

std::string ObjC::text(String* string) const {
  const char* characters = send(string, kUtf8);
  return characters ? characters : "";
}

std::string ObjC::explain(Error* error) const {
  std::string report = text(send(error, kDescription));
  if (const size_t at = report.find("error:"); at != report.npos) {
    report.erase(0, report.rfind('\n', at) + 1);
  }
  return report.empty() ? "no reason was given" : report.substr(0, report.find('\n'));
}

}  // namespace ouzel::offload::mtl
