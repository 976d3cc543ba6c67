// Compiling, by compiling.py, and the process in which a kernel then runs.
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../shim/job.h"
#include "foundation.h"

// One socket is its standard input and output. What it says on standard error is a fault.
class Process {
 public:
  explicit Process(std::vector<const char*> command) {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int stream : {0, 1}) posix_spawn_file_actions_adddup2(&files, ends[1], stream);
    posix_spawn_file_actions_addopen(&files, 2, faults_path.c_str(), O_WRONLY | O_APPEND, 0);
    command.push_back(nullptr);
    const auto arguments = const_cast<char**>(command.data());
    if (posix_spawn(&id, command[0], &files, nullptr, arguments, environ) != 0) std::abort();
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]), socket_ = ends[0];
  }

  void write(const void* data, size_t bytes) { send(socket_, data, bytes, MSG_NOSIGNAL); }

  bool read(void* data, size_t bytes) {
    return TEMP_FAILURE_RETRY(recv(socket_, data, bytes, MSG_WAITALL)) == ssize_t(bytes);
  }

  // Ends its input, and returns the rest of its output.
  std::string finish() {
    shutdown(socket_, SHUT_WR);
    std::string output;
    for (char letter; read(&letter, 1);) output += letter;
    close(socket_), waitpid(id, &status, 0);
    return output;
  }

  pid_t id;
  int status = 0;

 private:
  int socket_;
};

struct CompileOptions : Object {
  CompileOptions() : Object("MTLCompileOptions") {}

  Word answer(Message& message) override {
    if (message.is("setLanguageVersion:")) return version = message.next();
    if (macos() < 15) return Object::answer(message);
    if (message.is("setMathMode:")) return is_safe = message.next() == 0;
    if (message.is("setMathFloatingPointFunctions:")) return is_precise = message.next() == 1;
    return Object::answer(message);
  }

  Word version = 0;
  bool is_safe = false, is_precise = false;
};

struct Function : Object {
  explicit Function(std::string program) : Object("MTLFunction"), program(std::move(program)) {}

  std::string program;
};

struct Library : Object {
  // Answers newLibraryWithSource:options:error:.
  static Word compile(Message& message) {
    const String* source = message.object<String>();
    const CompileOptions* options = message.object<CompileOptions>();
    if (!source || !options) return 0;
    require(options->is_safe && options->is_precise, "a kernel is compiled with fast math");
    require(options->version == (3 << 16 | 2), "the language is not that of macOS 15");

    Process compiler({PYTHON, "-I", "-S", COMPILER});
    compiler.write(source->text.data(), source->text.size());
    const std::string output = compiler.finish();
    const std::string warning = "program_source:1:1: warning: unused variable\n";
    give_error(message, compiler.status == 0 ? warning : warning + output);
    return compiler.status == 0 ? Word(new Library(source->text, output)) : 0;
  }

  Library(std::string source, std::string program)
      : Object("MTLLibrary"), source(std::move(source)), program(std::move(program)) {}

  Word answer(Message& message) override {
    if (!message.is("newFunctionWithName:")) return Object::answer(message);
    const String* name = message.object<String>();
    const bool has = name && source.find("[[kernel]] void " + name->text + "(") != source.npos;
    return has ? Word(new Function(program)) : 0;
  }

  void dealloc() override { std::string().swap(source); }

  std::string source, program;
};

struct Pipeline : Object {
  explicit Pipeline(const Function& function)
      : Object("MTLComputePipelineState"), process({function.program.c_str()}) {
    require(process.read(&shared_bytes, sizeof shared_bytes), "a kernel's process did not start");
  }

  Word answer(Message& message) override {
    if (message.is("maxTotalThreadsPerThreadgroup")) return most_threads;
    if (message.is("staticThreadgroupMemoryLength")) return shared_bytes;
    return Object::answer(message);
  }

  void dealloc() override { process.finish(); }

  // Returns whether the kernel ran to its end.
  bool run(Job job, const std::vector<Mapping>& mappings) {
    prctl(PR_SET_PTRACER, process.id);  // where only a parent may reach another's memory otherwise
    job.mapping_count = mappings.size();
    process.write(&job, sizeof job);
    process.write(mappings.data(), mappings.size() * sizeof(Mapping));
    char done;
    return process.read(&done, 1);
  }

  Process process;
  uint64_t shared_bytes = 0;
  Word most_threads = setting("THREADS", 256);
};
