// The part of Foundation and Metal that Ouzel uses, so that the build needs no SDK. Types have the
// names that Apple's metal-cpp gives them, and a test compares every line with those headers.
#pragma once

#include <cstdint>

namespace ouzel::offload::mtl {

using Integer = intptr_t;
using UInteger = uintptr_t;
using GPUAddress = uint64_t;

enum class CommandBufferStatus : UInteger { kCompleted = 4 };
enum class GPUFamily : Integer { kApple7 = 1007 };
enum class LanguageVersion : UInteger { k3_2 = 196610 };
enum class MathFloatingPointFunctions : Integer { kPrecise = 1 };
enum class MathMode : Integer { kSafe = 0 };
enum class ResourceOptions : UInteger { kStorageModeShared = 0 };
enum class ResourceUsage : UInteger { kRead = 1, kWrite = 2 };
enum class StringEncoding : UInteger { kUTF8 = 4 };

constexpr ResourceUsage operator|(ResourceUsage a, ResourceUsage b) {
  return ResourceUsage(UInteger(a) | UInteger(b));
}

struct OperatingSystemVersion {
  Integer majorVersion, minorVersion, patchVersion;
};

struct Size {
  UInteger width, height, depth;
};

struct Block;  // a closure, which is only ever null

struct Object {};
struct Array : Object {};
struct AutoreleasePool : Object {};
struct Error : Object {};
struct ProcessInfo : Object {};
struct String : Object {};

struct Resource : Object {};
struct Buffer : Resource {};
struct CommandBuffer : Object {};
struct CommandQueue : Object {};
struct CompileOptions : Object {};
struct ComputeCommandEncoder : Object {};
struct ComputePipelineState : Object {};
struct Device : Object {};
struct Function : Object {};
struct Library : Object {};

template <class Instance>
struct Class {
  const char* name;
};

template <class Signature>
struct Symbol {
  const char* name;
};

// The caller owns the result if the selector starts with `new`, `alloc` or `init`. Any other object
// lasts until the thread's autorelease pool is drained.
template <class Receiver, class Signature>
struct Message {
  const char* selector;
};

constexpr Class<AutoreleasePool> kAutoreleasePoolClass{"NSAutoreleasePool"};
constexpr Class<CompileOptions> kCompileOptionsClass{"MTLCompileOptions"};
constexpr Class<ProcessInfo> kProcessInfoClass{"NSProcessInfo"};
constexpr Class<String> kStringClass{"NSString"};

// The caller owns what both return.
constexpr Symbol<Array*()> kCopyAllDevices{"MTLCopyAllDevices"};
constexpr Symbol<Device*()> kCreateSystemDefaultDevice{"MTLCreateSystemDefaultDevice"};

constexpr Message<Class<Object>, Object*()> kAlloc{"alloc"};
constexpr Message<Object, Object*()> kInit{"init"};
constexpr Message<Object, Object*()> kRetain{"retain"};
constexpr Message<Object, void()> kRelease{"release"};

constexpr Message<Array, UInteger()> kCount{"count"};
constexpr Message<Array, Object*(UInteger)> kObjectAt{"objectAtIndex:"};
constexpr Message<AutoreleasePool, void()> kDrain{"drain"};
constexpr Message<Error, String*()> kDescription{"localizedDescription"};

constexpr Message<Class<ProcessInfo>, ProcessInfo*()> kProcessInfo{"processInfo"};
constexpr Message<ProcessInfo, bool(OperatingSystemVersion)> kIsSystemAtLeast{
    "isOperatingSystemAtLeastVersion:"};
constexpr Message<ProcessInfo, String*()> kSystemVersion{"operatingSystemVersionString"};

constexpr Message<Class<String>, String*(const char*, StringEncoding)> kStringWith{
    "stringWithCString:encoding:"};
constexpr Message<String, const char*()> kUtf8{"UTF8String"};

constexpr Message<Device, String*()> kName{"name"};
constexpr Message<Device, bool(GPUFamily)> kSupportsFamily{"supportsFamily:"};
constexpr Message<Device, bool()> kHasUnifiedMemory{"hasUnifiedMemory"};
constexpr Message<Device, UInteger()> kMaxBufferLength{"maxBufferLength"};
constexpr Message<Device, UInteger()> kMaxThreadgroupMemory{"maxThreadgroupMemoryLength"};
constexpr Message<Device, uint64_t()> kMaxWorkingSet{"recommendedMaxWorkingSetSize"};
constexpr Message<Device, CommandQueue*()> kNewCommandQueue{"newCommandQueue"};
constexpr Message<Device, Buffer*(const void*, UInteger, ResourceOptions, Block*)> kNewBuffer{
    "newBufferWithBytesNoCopy:length:options:deallocator:"};
constexpr Message<Device, Library*(const String*, const CompileOptions*, Error**)> kNewLibrary{
    "newLibraryWithSource:options:error:"};
constexpr Message<Device, ComputePipelineState*(const Function*, Error**)> kNewPipeline{
    "newComputePipelineStateWithFunction:error:"};

constexpr Message<Buffer, GPUAddress()> kGpuAddress{"gpuAddress"};

constexpr Message<CompileOptions, void(LanguageVersion)> kSetLanguageVersion{"setLanguageVersion:"};
constexpr Message<CompileOptions, void(MathMode)> kSetMathMode{"setMathMode:"};
constexpr Message<CompileOptions, void(MathFloatingPointFunctions)> kSetMathFunctions{
    "setMathFloatingPointFunctions:"};
constexpr Message<Library, Function*(const String*)> kNewFunction{"newFunctionWithName:"};
constexpr Message<ComputePipelineState, UInteger()> kMaxThreads{"maxTotalThreadsPerThreadgroup"};
constexpr Message<ComputePipelineState, UInteger()> kThreadgroupMemory{
    "staticThreadgroupMemoryLength"};

constexpr Message<CommandQueue, CommandBuffer*()> kUnretainingCommandBuffer{
    "commandBufferWithUnretainedReferences"};
constexpr Message<CommandBuffer, ComputeCommandEncoder*()> kEncoder{"computeCommandEncoder"};
constexpr Message<CommandBuffer, void()> kCommit{"commit"};
constexpr Message<CommandBuffer, void()> kWaitUntilCompleted{"waitUntilCompleted"};
constexpr Message<CommandBuffer, CommandBufferStatus()> kStatus{"status"};
constexpr Message<CommandBuffer, Error*()> kError{"error"};

constexpr Message<ComputeCommandEncoder, void(const ComputePipelineState*)> kSetPipeline{
    "setComputePipelineState:"};
constexpr Message<ComputeCommandEncoder, void(const void*, UInteger, UInteger)> kSetBytes{
    "setBytes:length:atIndex:"};
constexpr Message<ComputeCommandEncoder, void(const Resource* const*, UInteger, ResourceUsage)>
    kUseResources{"useResources:count:usage:"};
constexpr Message<ComputeCommandEncoder, void(Size, Size)> kDispatch{
    "dispatchThreadgroups:threadsPerThreadgroup:"};
constexpr Message<ComputeCommandEncoder, void()> kEndEncoding{"endEncoding"};

}  // namespace ouzel::offload::mtl
