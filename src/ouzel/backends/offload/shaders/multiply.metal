// Written by native/offload/shaders/compile.py.
#pragma METAL fp contract(off)
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
struct Launch_0
{
    ulong tasks_0;
    ulong marks_0;
};

struct KernelContext_0
{
    Launch_0 constant* launch_0;
    uint threadgroup* is_claimed_0;
    atomic<uint> threadgroup* declines_0;
    bool has_met_hazard_0;
    array<float4, int(512)> threadgroup* weight_pieces_0;
    array<float4, int(512)> threadgroup* input_pieces_0;
    array<float4, int(64)> threadgroup* weight_factors_0;
    array<float4, int(64)> threadgroup* input_factors_0;
};

float add_dot_0(float4 a_0, float4 b_0, float sum_0)
{
    return fma(a_0[3U], b_0[3U], fma(a_0[2U], b_0[2U], fma(a_0[1U], b_0[1U], fma(a_0[0U], b_0[0U], sum_0))));
}

void add_block_0(uint block_0, uint row_0, uint place_0, array<float4, int(4)> thread* sums_0, KernelContext_0 thread* kernelContext_0)
{
    float4 _S1 = float4(0.0) ;
    thread array<float4, int(4)> terms_0;
    terms_0[int(0)] = _S1;
    terms_0[int(1)] = _S1;
    terms_0[int(2)] = _S1;
    terms_0[int(3)] = _S1;
    array<float, int(4)> _S2 = { 0.0, 0.0, 0.0, 0.0 };
    thread array<array<float, int(4)>, int(4)> dots_0;
    dots_0[int(0)] = _S2;
    dots_0[int(1)] = _S2;
    dots_0[int(2)] = _S2;
    dots_0[int(3)] = _S2;
    uint _S3 = block_0 * 8U;
    uint _S4 = _S3 * 64U;
    thread array<float4, int(4)> weights_0;
    uint _S5 = _S4 + place_0;
    float4 _S6 = (*kernelContext_0->weight_pieces_0)[_S5];
    weights_0[0U] = (*kernelContext_0->weight_pieces_0)[_S5];
    float4 _S7 = (*kernelContext_0->weight_pieces_0)[_S5 + 16U];
    weights_0[1U] = (*kernelContext_0->weight_pieces_0)[_S5 + 16U];
    float4 _S8 = (*kernelContext_0->weight_pieces_0)[_S5 + 32U];
    weights_0[2U] = (*kernelContext_0->weight_pieces_0)[_S5 + 32U];
    float4 _S9 = (*kernelContext_0->weight_pieces_0)[_S5 + 48U];
    weights_0[3U] = (*kernelContext_0->weight_pieces_0)[_S5 + 48U];
    uint _S10 = _S4 + row_0;
    float4 _S11 = (*kernelContext_0->input_pieces_0)[_S10];
    dots_0[0U][0U] = add_dot_0(_S6, (*kernelContext_0->input_pieces_0)[_S10], dots_0[0U][0U]);
    dots_0[0U][1U] = add_dot_0(_S7, _S11, dots_0[0U][1U]);
    dots_0[0U][2U] = add_dot_0(_S8, _S11, dots_0[0U][2U]);
    dots_0[0U][3U] = add_dot_0(_S9, _S11, dots_0[0U][3U]);
    float4 _S12 = (*kernelContext_0->input_pieces_0)[_S10 + 1U];
    dots_0[1U][0U] = add_dot_0(_S6, (*kernelContext_0->input_pieces_0)[_S10 + 1U], dots_0[1U][0U]);
    dots_0[1U][1U] = add_dot_0(_S7, _S12, dots_0[1U][1U]);
    dots_0[1U][2U] = add_dot_0(_S8, _S12, dots_0[1U][2U]);
    dots_0[1U][3U] = add_dot_0(_S9, _S12, dots_0[1U][3U]);
    float4 _S13 = (*kernelContext_0->input_pieces_0)[_S10 + 2U];
    dots_0[2U][0U] = add_dot_0(_S6, (*kernelContext_0->input_pieces_0)[_S10 + 2U], dots_0[2U][0U]);
    dots_0[2U][1U] = add_dot_0(_S7, _S13, dots_0[2U][1U]);
    dots_0[2U][2U] = add_dot_0(_S8, _S13, dots_0[2U][2U]);
    dots_0[2U][3U] = add_dot_0(_S9, _S13, dots_0[2U][3U]);
    float4 _S14 = (*kernelContext_0->input_pieces_0)[_S10 + 3U];
    dots_0[3U][0U] = add_dot_0(_S6, (*kernelContext_0->input_pieces_0)[_S10 + 3U], dots_0[3U][0U]);
    dots_0[3U][1U] = add_dot_0(_S7, _S14, dots_0[3U][1U]);
    dots_0[3U][2U] = add_dot_0(_S8, _S14, dots_0[3U][2U]);
    dots_0[3U][3U] = add_dot_0(_S9, _S14, dots_0[3U][3U]);
    uint _S15 = (_S3 + 1U) * 64U;
    thread array<float4, int(4)> weights_1;
    uint _S16 = _S15 + place_0;
    float4 _S17 = (*kernelContext_0->weight_pieces_0)[_S16];
    weights_1[0U] = (*kernelContext_0->weight_pieces_0)[_S16];
    float4 _S18 = (*kernelContext_0->weight_pieces_0)[_S16 + 16U];
    weights_1[1U] = (*kernelContext_0->weight_pieces_0)[_S16 + 16U];
    float4 _S19 = (*kernelContext_0->weight_pieces_0)[_S16 + 32U];
    weights_1[2U] = (*kernelContext_0->weight_pieces_0)[_S16 + 32U];
    float4 _S20 = (*kernelContext_0->weight_pieces_0)[_S16 + 48U];
    weights_1[3U] = (*kernelContext_0->weight_pieces_0)[_S16 + 48U];
    uint _S21 = _S15 + row_0;
    float4 _S22 = (*kernelContext_0->input_pieces_0)[_S21];
    dots_0[0U][0U] = add_dot_0(_S17, (*kernelContext_0->input_pieces_0)[_S21], dots_0[0U][0U]);
    dots_0[0U][1U] = add_dot_0(_S18, _S22, dots_0[0U][1U]);
    dots_0[0U][2U] = add_dot_0(_S19, _S22, dots_0[0U][2U]);
    dots_0[0U][3U] = add_dot_0(_S20, _S22, dots_0[0U][3U]);
    float4 _S23 = (*kernelContext_0->input_pieces_0)[_S21 + 1U];
    dots_0[1U][0U] = add_dot_0(_S17, (*kernelContext_0->input_pieces_0)[_S21 + 1U], dots_0[1U][0U]);
    dots_0[1U][1U] = add_dot_0(_S18, _S23, dots_0[1U][1U]);
    dots_0[1U][2U] = add_dot_0(_S19, _S23, dots_0[1U][2U]);
    dots_0[1U][3U] = add_dot_0(_S20, _S23, dots_0[1U][3U]);
    float4 _S24 = (*kernelContext_0->input_pieces_0)[_S21 + 2U];
    dots_0[2U][0U] = add_dot_0(_S17, (*kernelContext_0->input_pieces_0)[_S21 + 2U], dots_0[2U][0U]);
    dots_0[2U][1U] = add_dot_0(_S18, _S24, dots_0[2U][1U]);
    dots_0[2U][2U] = add_dot_0(_S19, _S24, dots_0[2U][2U]);
    dots_0[2U][3U] = add_dot_0(_S20, _S24, dots_0[2U][3U]);
    float4 _S25 = (*kernelContext_0->input_pieces_0)[_S21 + 3U];
    dots_0[3U][0U] = add_dot_0(_S17, (*kernelContext_0->input_pieces_0)[_S21 + 3U], dots_0[3U][0U]);
    dots_0[3U][1U] = add_dot_0(_S18, _S25, dots_0[3U][1U]);
    dots_0[3U][2U] = add_dot_0(_S19, _S25, dots_0[3U][2U]);
    dots_0[3U][3U] = add_dot_0(_S20, _S25, dots_0[3U][3U]);
    uint _S26 = (_S3 + 2U) * 64U;
    thread array<float4, int(4)> weights_2;
    uint _S27 = _S26 + place_0;
    float4 _S28 = (*kernelContext_0->weight_pieces_0)[_S27];
    weights_2[0U] = (*kernelContext_0->weight_pieces_0)[_S27];
    float4 _S29 = (*kernelContext_0->weight_pieces_0)[_S27 + 16U];
    weights_2[1U] = (*kernelContext_0->weight_pieces_0)[_S27 + 16U];
    float4 _S30 = (*kernelContext_0->weight_pieces_0)[_S27 + 32U];
    weights_2[2U] = (*kernelContext_0->weight_pieces_0)[_S27 + 32U];
    float4 _S31 = (*kernelContext_0->weight_pieces_0)[_S27 + 48U];
    weights_2[3U] = (*kernelContext_0->weight_pieces_0)[_S27 + 48U];
    uint _S32 = _S26 + row_0;
    float4 _S33 = (*kernelContext_0->input_pieces_0)[_S32];
    dots_0[0U][0U] = add_dot_0(_S28, (*kernelContext_0->input_pieces_0)[_S32], dots_0[0U][0U]);
    dots_0[0U][1U] = add_dot_0(_S29, _S33, dots_0[0U][1U]);
    dots_0[0U][2U] = add_dot_0(_S30, _S33, dots_0[0U][2U]);
    dots_0[0U][3U] = add_dot_0(_S31, _S33, dots_0[0U][3U]);
    float4 _S34 = (*kernelContext_0->input_pieces_0)[_S32 + 1U];
    dots_0[1U][0U] = add_dot_0(_S28, (*kernelContext_0->input_pieces_0)[_S32 + 1U], dots_0[1U][0U]);
    dots_0[1U][1U] = add_dot_0(_S29, _S34, dots_0[1U][1U]);
    dots_0[1U][2U] = add_dot_0(_S30, _S34, dots_0[1U][2U]);
    dots_0[1U][3U] = add_dot_0(_S31, _S34, dots_0[1U][3U]);
    float4 _S35 = (*kernelContext_0->input_pieces_0)[_S32 + 2U];
    dots_0[2U][0U] = add_dot_0(_S28, (*kernelContext_0->input_pieces_0)[_S32 + 2U], dots_0[2U][0U]);
    dots_0[2U][1U] = add_dot_0(_S29, _S35, dots_0[2U][1U]);
    dots_0[2U][2U] = add_dot_0(_S30, _S35, dots_0[2U][2U]);
    dots_0[2U][3U] = add_dot_0(_S31, _S35, dots_0[2U][3U]);
    float4 _S36 = (*kernelContext_0->input_pieces_0)[_S32 + 3U];
    dots_0[3U][0U] = add_dot_0(_S28, (*kernelContext_0->input_pieces_0)[_S32 + 3U], dots_0[3U][0U]);
    dots_0[3U][1U] = add_dot_0(_S29, _S36, dots_0[3U][1U]);
    dots_0[3U][2U] = add_dot_0(_S30, _S36, dots_0[3U][2U]);
    dots_0[3U][3U] = add_dot_0(_S31, _S36, dots_0[3U][3U]);
    uint _S37 = (_S3 + 3U) * 64U;
    thread array<float4, int(4)> weights_3;
    uint _S38 = _S37 + place_0;
    float4 _S39 = (*kernelContext_0->weight_pieces_0)[_S38];
    weights_3[0U] = (*kernelContext_0->weight_pieces_0)[_S38];
    float4 _S40 = (*kernelContext_0->weight_pieces_0)[_S38 + 16U];
    weights_3[1U] = (*kernelContext_0->weight_pieces_0)[_S38 + 16U];
    float4 _S41 = (*kernelContext_0->weight_pieces_0)[_S38 + 32U];
    weights_3[2U] = (*kernelContext_0->weight_pieces_0)[_S38 + 32U];
    float4 _S42 = (*kernelContext_0->weight_pieces_0)[_S38 + 48U];
    weights_3[3U] = (*kernelContext_0->weight_pieces_0)[_S38 + 48U];
    uint _S43 = _S37 + row_0;
    float4 _S44 = (*kernelContext_0->input_pieces_0)[_S43];
    dots_0[0U][0U] = add_dot_0(_S39, (*kernelContext_0->input_pieces_0)[_S43], dots_0[0U][0U]);
    dots_0[0U][1U] = add_dot_0(_S40, _S44, dots_0[0U][1U]);
    dots_0[0U][2U] = add_dot_0(_S41, _S44, dots_0[0U][2U]);
    dots_0[0U][3U] = add_dot_0(_S42, _S44, dots_0[0U][3U]);
    float4 _S45 = (*kernelContext_0->input_pieces_0)[_S43 + 1U];
    dots_0[1U][0U] = add_dot_0(_S39, (*kernelContext_0->input_pieces_0)[_S43 + 1U], dots_0[1U][0U]);
    dots_0[1U][1U] = add_dot_0(_S40, _S45, dots_0[1U][1U]);
    dots_0[1U][2U] = add_dot_0(_S41, _S45, dots_0[1U][2U]);
    dots_0[1U][3U] = add_dot_0(_S42, _S45, dots_0[1U][3U]);
    float4 _S46 = (*kernelContext_0->input_pieces_0)[_S43 + 2U];
    dots_0[2U][0U] = add_dot_0(_S39, (*kernelContext_0->input_pieces_0)[_S43 + 2U], dots_0[2U][0U]);
    dots_0[2U][1U] = add_dot_0(_S40, _S46, dots_0[2U][1U]);
    dots_0[2U][2U] = add_dot_0(_S41, _S46, dots_0[2U][2U]);
    dots_0[2U][3U] = add_dot_0(_S42, _S46, dots_0[2U][3U]);
    float4 _S47 = (*kernelContext_0->input_pieces_0)[_S43 + 3U];
    dots_0[3U][0U] = add_dot_0(_S39, (*kernelContext_0->input_pieces_0)[_S43 + 3U], dots_0[3U][0U]);
    dots_0[3U][1U] = add_dot_0(_S40, _S47, dots_0[3U][1U]);
    dots_0[3U][2U] = add_dot_0(_S41, _S47, dots_0[3U][2U]);
    dots_0[3U][3U] = add_dot_0(_S42, _S47, dots_0[3U][3U]);
    uint _S48 = (_S3 + 4U) * 64U;
    thread array<float4, int(4)> weights_4;
    uint _S49 = _S48 + place_0;
    float4 _S50 = (*kernelContext_0->weight_pieces_0)[_S49];
    weights_4[0U] = (*kernelContext_0->weight_pieces_0)[_S49];
    float4 _S51 = (*kernelContext_0->weight_pieces_0)[_S49 + 16U];
    weights_4[1U] = (*kernelContext_0->weight_pieces_0)[_S49 + 16U];
    float4 _S52 = (*kernelContext_0->weight_pieces_0)[_S49 + 32U];
    weights_4[2U] = (*kernelContext_0->weight_pieces_0)[_S49 + 32U];
    float4 _S53 = (*kernelContext_0->weight_pieces_0)[_S49 + 48U];
    weights_4[3U] = (*kernelContext_0->weight_pieces_0)[_S49 + 48U];
    uint _S54 = _S48 + row_0;
    float4 _S55 = (*kernelContext_0->input_pieces_0)[_S54];
    dots_0[0U][0U] = add_dot_0(_S50, (*kernelContext_0->input_pieces_0)[_S54], dots_0[0U][0U]);
    dots_0[0U][1U] = add_dot_0(_S51, _S55, dots_0[0U][1U]);
    dots_0[0U][2U] = add_dot_0(_S52, _S55, dots_0[0U][2U]);
    dots_0[0U][3U] = add_dot_0(_S53, _S55, dots_0[0U][3U]);
    float4 _S56 = (*kernelContext_0->input_pieces_0)[_S54 + 1U];
    dots_0[1U][0U] = add_dot_0(_S50, (*kernelContext_0->input_pieces_0)[_S54 + 1U], dots_0[1U][0U]);
    dots_0[1U][1U] = add_dot_0(_S51, _S56, dots_0[1U][1U]);
    dots_0[1U][2U] = add_dot_0(_S52, _S56, dots_0[1U][2U]);
    dots_0[1U][3U] = add_dot_0(_S53, _S56, dots_0[1U][3U]);
    float4 _S57 = (*kernelContext_0->input_pieces_0)[_S54 + 2U];
    dots_0[2U][0U] = add_dot_0(_S50, (*kernelContext_0->input_pieces_0)[_S54 + 2U], dots_0[2U][0U]);
    dots_0[2U][1U] = add_dot_0(_S51, _S57, dots_0[2U][1U]);
    dots_0[2U][2U] = add_dot_0(_S52, _S57, dots_0[2U][2U]);
    dots_0[2U][3U] = add_dot_0(_S53, _S57, dots_0[2U][3U]);
    float4 _S58 = (*kernelContext_0->input_pieces_0)[_S54 + 3U];
    dots_0[3U][0U] = add_dot_0(_S50, (*kernelContext_0->input_pieces_0)[_S54 + 3U], dots_0[3U][0U]);
    dots_0[3U][1U] = add_dot_0(_S51, _S58, dots_0[3U][1U]);
    dots_0[3U][2U] = add_dot_0(_S52, _S58, dots_0[3U][2U]);
    dots_0[3U][3U] = add_dot_0(_S53, _S58, dots_0[3U][3U]);
    uint _S59 = (_S3 + 5U) * 64U;
    thread array<float4, int(4)> weights_5;
    uint _S60 = _S59 + place_0;
    float4 _S61 = (*kernelContext_0->weight_pieces_0)[_S60];
    weights_5[0U] = (*kernelContext_0->weight_pieces_0)[_S60];
    float4 _S62 = (*kernelContext_0->weight_pieces_0)[_S60 + 16U];
    weights_5[1U] = (*kernelContext_0->weight_pieces_0)[_S60 + 16U];
    float4 _S63 = (*kernelContext_0->weight_pieces_0)[_S60 + 32U];
    weights_5[2U] = (*kernelContext_0->weight_pieces_0)[_S60 + 32U];
    float4 _S64 = (*kernelContext_0->weight_pieces_0)[_S60 + 48U];
    weights_5[3U] = (*kernelContext_0->weight_pieces_0)[_S60 + 48U];
    uint _S65 = _S59 + row_0;
    float4 _S66 = (*kernelContext_0->input_pieces_0)[_S65];
    dots_0[0U][0U] = add_dot_0(_S61, (*kernelContext_0->input_pieces_0)[_S65], dots_0[0U][0U]);
    dots_0[0U][1U] = add_dot_0(_S62, _S66, dots_0[0U][1U]);
    dots_0[0U][2U] = add_dot_0(_S63, _S66, dots_0[0U][2U]);
    dots_0[0U][3U] = add_dot_0(_S64, _S66, dots_0[0U][3U]);
    float4 _S67 = (*kernelContext_0->input_pieces_0)[_S65 + 1U];
    dots_0[1U][0U] = add_dot_0(_S61, (*kernelContext_0->input_pieces_0)[_S65 + 1U], dots_0[1U][0U]);
    dots_0[1U][1U] = add_dot_0(_S62, _S67, dots_0[1U][1U]);
    dots_0[1U][2U] = add_dot_0(_S63, _S67, dots_0[1U][2U]);
    dots_0[1U][3U] = add_dot_0(_S64, _S67, dots_0[1U][3U]);
    float4 _S68 = (*kernelContext_0->input_pieces_0)[_S65 + 2U];
    dots_0[2U][0U] = add_dot_0(_S61, (*kernelContext_0->input_pieces_0)[_S65 + 2U], dots_0[2U][0U]);
    dots_0[2U][1U] = add_dot_0(_S62, _S68, dots_0[2U][1U]);
    dots_0[2U][2U] = add_dot_0(_S63, _S68, dots_0[2U][2U]);
    dots_0[2U][3U] = add_dot_0(_S64, _S68, dots_0[2U][3U]);
    float4 _S69 = (*kernelContext_0->input_pieces_0)[_S65 + 3U];
    dots_0[3U][0U] = add_dot_0(_S61, (*kernelContext_0->input_pieces_0)[_S65 + 3U], dots_0[3U][0U]);
    dots_0[3U][1U] = add_dot_0(_S62, _S69, dots_0[3U][1U]);
    dots_0[3U][2U] = add_dot_0(_S63, _S69, dots_0[3U][2U]);
    dots_0[3U][3U] = add_dot_0(_S64, _S69, dots_0[3U][3U]);
    uint _S70 = (_S3 + 6U) * 64U;
    thread array<float4, int(4)> weights_6;
    uint _S71 = _S70 + place_0;
    float4 _S72 = (*kernelContext_0->weight_pieces_0)[_S71];
    weights_6[0U] = (*kernelContext_0->weight_pieces_0)[_S71];
    float4 _S73 = (*kernelContext_0->weight_pieces_0)[_S71 + 16U];
    weights_6[1U] = (*kernelContext_0->weight_pieces_0)[_S71 + 16U];
    float4 _S74 = (*kernelContext_0->weight_pieces_0)[_S71 + 32U];
    weights_6[2U] = (*kernelContext_0->weight_pieces_0)[_S71 + 32U];
    float4 _S75 = (*kernelContext_0->weight_pieces_0)[_S71 + 48U];
    weights_6[3U] = (*kernelContext_0->weight_pieces_0)[_S71 + 48U];
    uint _S76 = _S70 + row_0;
    float4 _S77 = (*kernelContext_0->input_pieces_0)[_S76];
    dots_0[0U][0U] = add_dot_0(_S72, (*kernelContext_0->input_pieces_0)[_S76], dots_0[0U][0U]);
    dots_0[0U][1U] = add_dot_0(_S73, _S77, dots_0[0U][1U]);
    dots_0[0U][2U] = add_dot_0(_S74, _S77, dots_0[0U][2U]);
    dots_0[0U][3U] = add_dot_0(_S75, _S77, dots_0[0U][3U]);
    float4 _S78 = (*kernelContext_0->input_pieces_0)[_S76 + 1U];
    dots_0[1U][0U] = add_dot_0(_S72, (*kernelContext_0->input_pieces_0)[_S76 + 1U], dots_0[1U][0U]);
    dots_0[1U][1U] = add_dot_0(_S73, _S78, dots_0[1U][1U]);
    dots_0[1U][2U] = add_dot_0(_S74, _S78, dots_0[1U][2U]);
    dots_0[1U][3U] = add_dot_0(_S75, _S78, dots_0[1U][3U]);
    float4 _S79 = (*kernelContext_0->input_pieces_0)[_S76 + 2U];
    dots_0[2U][0U] = add_dot_0(_S72, (*kernelContext_0->input_pieces_0)[_S76 + 2U], dots_0[2U][0U]);
    dots_0[2U][1U] = add_dot_0(_S73, _S79, dots_0[2U][1U]);
    dots_0[2U][2U] = add_dot_0(_S74, _S79, dots_0[2U][2U]);
    dots_0[2U][3U] = add_dot_0(_S75, _S79, dots_0[2U][3U]);
    float4 _S80 = (*kernelContext_0->input_pieces_0)[_S76 + 3U];
    dots_0[3U][0U] = add_dot_0(_S72, (*kernelContext_0->input_pieces_0)[_S76 + 3U], dots_0[3U][0U]);
    dots_0[3U][1U] = add_dot_0(_S73, _S80, dots_0[3U][1U]);
    dots_0[3U][2U] = add_dot_0(_S74, _S80, dots_0[3U][2U]);
    dots_0[3U][3U] = add_dot_0(_S75, _S80, dots_0[3U][3U]);
    uint _S81 = (_S3 + 7U) * 64U;
    thread array<float4, int(4)> weights_7;
    uint _S82 = _S81 + place_0;
    float4 _S83 = (*kernelContext_0->weight_pieces_0)[_S82];
    weights_7[0U] = (*kernelContext_0->weight_pieces_0)[_S82];
    float4 _S84 = (*kernelContext_0->weight_pieces_0)[_S82 + 16U];
    weights_7[1U] = (*kernelContext_0->weight_pieces_0)[_S82 + 16U];
    float4 _S85 = (*kernelContext_0->weight_pieces_0)[_S82 + 32U];
    weights_7[2U] = (*kernelContext_0->weight_pieces_0)[_S82 + 32U];
    float4 _S86 = (*kernelContext_0->weight_pieces_0)[_S82 + 48U];
    weights_7[3U] = (*kernelContext_0->weight_pieces_0)[_S82 + 48U];
    uint _S87 = _S81 + row_0;
    float4 _S88 = (*kernelContext_0->input_pieces_0)[_S87];
    dots_0[0U][0U] = add_dot_0(_S83, (*kernelContext_0->input_pieces_0)[_S87], dots_0[0U][0U]);
    dots_0[0U][1U] = add_dot_0(_S84, _S88, dots_0[0U][1U]);
    dots_0[0U][2U] = add_dot_0(_S85, _S88, dots_0[0U][2U]);
    float _S89 = add_dot_0(_S86, _S88, dots_0[0U][3U]);
    dots_0[0U][3U] = _S89;
    float4 _S90 = (*kernelContext_0->input_pieces_0)[_S87 + 1U];
    dots_0[1U][0U] = add_dot_0(_S83, (*kernelContext_0->input_pieces_0)[_S87 + 1U], dots_0[1U][0U]);
    dots_0[1U][1U] = add_dot_0(_S84, _S90, dots_0[1U][1U]);
    dots_0[1U][2U] = add_dot_0(_S85, _S90, dots_0[1U][2U]);
    float _S91 = add_dot_0(_S86, _S90, dots_0[1U][3U]);
    dots_0[1U][3U] = _S91;
    float4 _S92 = (*kernelContext_0->input_pieces_0)[_S87 + 2U];
    dots_0[2U][0U] = add_dot_0(_S83, (*kernelContext_0->input_pieces_0)[_S87 + 2U], dots_0[2U][0U]);
    dots_0[2U][1U] = add_dot_0(_S84, _S92, dots_0[2U][1U]);
    dots_0[2U][2U] = add_dot_0(_S85, _S92, dots_0[2U][2U]);
    float _S93 = add_dot_0(_S86, _S92, dots_0[2U][3U]);
    dots_0[2U][3U] = _S93;
    float4 _S94 = (*kernelContext_0->input_pieces_0)[_S87 + 3U];
    dots_0[3U][0U] = add_dot_0(_S83, (*kernelContext_0->input_pieces_0)[_S87 + 3U], dots_0[3U][0U]);
    dots_0[3U][1U] = add_dot_0(_S84, _S94, dots_0[3U][1U]);
    dots_0[3U][2U] = add_dot_0(_S85, _S94, dots_0[3U][2U]);
    float _S95 = add_dot_0(_S86, _S94, dots_0[3U][3U]);
    dots_0[3U][3U] = _S95;
    uint _S96 = block_0 * 64U;
    uint _S97 = _S96 + place_0;
    float4 _S98 = (*kernelContext_0->weight_factors_0)[_S97];
    uint _S99 = _S96 + row_0;
    terms_0[0U].x = fma((*kernelContext_0->weight_factors_0)[_S97][2U], (*kernelContext_0->input_factors_0)[_S99].y, dots_0[0U][0U] * (*kernelContext_0->weight_factors_0)[_S97][int(0)]);
    terms_0[1U].x = fma(_S98[2U], (*kernelContext_0->input_factors_0)[_S99 + 1U].y, dots_0[1U][0U] * _S98[int(0)]);
    terms_0[2U].x = fma(_S98[2U], (*kernelContext_0->input_factors_0)[_S99 + 2U].y, dots_0[2U][0U] * _S98[int(0)]);
    terms_0[3U].x = fma(_S98[2U], (*kernelContext_0->input_factors_0)[_S99 + 3U].y, dots_0[3U][0U] * _S98[int(0)]);
    float4 _S100 = (*kernelContext_0->weight_factors_0)[_S97 + 16U];
    terms_0[0U].y = fma((*kernelContext_0->weight_factors_0)[_S97 + 16U][2U], (*kernelContext_0->input_factors_0)[_S99].y, dots_0[0U][1U] * (*kernelContext_0->weight_factors_0)[_S97 + 16U][int(0)]);
    terms_0[1U].y = fma(_S100[2U], (*kernelContext_0->input_factors_0)[_S99 + 1U].y, dots_0[1U][1U] * _S100[int(0)]);
    terms_0[2U].y = fma(_S100[2U], (*kernelContext_0->input_factors_0)[_S99 + 2U].y, dots_0[2U][1U] * _S100[int(0)]);
    terms_0[3U].y = fma(_S100[2U], (*kernelContext_0->input_factors_0)[_S99 + 3U].y, dots_0[3U][1U] * _S100[int(0)]);
    float4 _S101 = (*kernelContext_0->weight_factors_0)[_S97 + 32U];
    terms_0[0U].z = fma((*kernelContext_0->weight_factors_0)[_S97 + 32U][2U], (*kernelContext_0->input_factors_0)[_S99].y, dots_0[0U][2U] * (*kernelContext_0->weight_factors_0)[_S97 + 32U][int(0)]);
    terms_0[1U].z = fma(_S101[2U], (*kernelContext_0->input_factors_0)[_S99 + 1U].y, dots_0[1U][2U] * _S101[int(0)]);
    terms_0[2U].z = fma(_S101[2U], (*kernelContext_0->input_factors_0)[_S99 + 2U].y, dots_0[2U][2U] * _S101[int(0)]);
    terms_0[3U].z = fma(_S101[2U], (*kernelContext_0->input_factors_0)[_S99 + 3U].y, dots_0[3U][2U] * _S101[int(0)]);
    float4 _S102 = (*kernelContext_0->weight_factors_0)[_S97 + 48U];
    terms_0[0U].w = fma((*kernelContext_0->weight_factors_0)[_S97 + 48U][2U], (*kernelContext_0->input_factors_0)[_S99].y, _S89 * (*kernelContext_0->weight_factors_0)[_S97 + 48U][int(0)]);
    terms_0[1U].w = fma(_S102[2U], (*kernelContext_0->input_factors_0)[_S99 + 1U].y, _S91 * _S102[int(0)]);
    terms_0[2U].w = fma(_S102[2U], (*kernelContext_0->input_factors_0)[_S99 + 2U].y, _S93 * _S102[int(0)]);
    terms_0[3U].w = fma(_S102[2U], (*kernelContext_0->input_factors_0)[_S99 + 3U].y, _S95 * _S102[int(0)]);
    (*sums_0)[0U] = fma(terms_0[0U], float4((*kernelContext_0->input_factors_0)[_S99].x) , (*sums_0)[0U]);
    (*sums_0)[1U] = fma(terms_0[1U], float4((*kernelContext_0->input_factors_0)[_S99 + 1U].x) , (*sums_0)[1U]);
    (*sums_0)[2U] = fma(terms_0[2U], float4((*kernelContext_0->input_factors_0)[_S99 + 2U].x) , (*sums_0)[2U]);
    (*sums_0)[3U] = fma(terms_0[3U], float4((*kernelContext_0->input_factors_0)[_S99 + 3U].x) , (*sums_0)[3U]);
    return;
}

void add_block_1(uint block_1, uint row_1, uint place_1, array<float4, int(4)> thread* sums_1, KernelContext_0 thread* kernelContext_1)
{
    float4 _S103 = float4(0.0) ;
    thread array<float4, int(4)> terms_1;
    terms_1[int(0)] = _S103;
    terms_1[int(1)] = _S103;
    terms_1[int(2)] = _S103;
    terms_1[int(3)] = _S103;
    array<float, int(4)> _S104 = { 0.0, 0.0, 0.0, 0.0 };
    thread array<array<float, int(4)>, int(4)> dots_1;
    dots_1[int(0)] = _S104;
    dots_1[int(1)] = _S104;
    dots_1[int(2)] = _S104;
    dots_1[int(3)] = _S104;
    uint _S105 = block_1 * 8U;
    uint _S106 = _S105 * 64U;
    thread array<float4, int(4)> weights_8;
    uint _S107 = _S106 + place_1;
    float4 _S108 = (*kernelContext_1->weight_pieces_0)[_S107];
    weights_8[0U] = (*kernelContext_1->weight_pieces_0)[_S107];
    float4 _S109 = (*kernelContext_1->weight_pieces_0)[_S107 + 16U];
    weights_8[1U] = (*kernelContext_1->weight_pieces_0)[_S107 + 16U];
    float4 _S110 = (*kernelContext_1->weight_pieces_0)[_S107 + 32U];
    weights_8[2U] = (*kernelContext_1->weight_pieces_0)[_S107 + 32U];
    float4 _S111 = (*kernelContext_1->weight_pieces_0)[_S107 + 48U];
    weights_8[3U] = (*kernelContext_1->weight_pieces_0)[_S107 + 48U];
    uint _S112 = _S106 + row_1;
    float4 _S113 = (*kernelContext_1->input_pieces_0)[_S112];
    dots_1[0U][0U] = add_dot_0(_S108, (*kernelContext_1->input_pieces_0)[_S112], dots_1[0U][0U]);
    dots_1[0U][1U] = add_dot_0(_S109, _S113, dots_1[0U][1U]);
    dots_1[0U][2U] = add_dot_0(_S110, _S113, dots_1[0U][2U]);
    dots_1[0U][3U] = add_dot_0(_S111, _S113, dots_1[0U][3U]);
    float4 _S114 = (*kernelContext_1->input_pieces_0)[_S112 + 1U];
    dots_1[1U][0U] = add_dot_0(_S108, (*kernelContext_1->input_pieces_0)[_S112 + 1U], dots_1[1U][0U]);
    dots_1[1U][1U] = add_dot_0(_S109, _S114, dots_1[1U][1U]);
    dots_1[1U][2U] = add_dot_0(_S110, _S114, dots_1[1U][2U]);
    dots_1[1U][3U] = add_dot_0(_S111, _S114, dots_1[1U][3U]);
    float4 _S115 = (*kernelContext_1->input_pieces_0)[_S112 + 2U];
    dots_1[2U][0U] = add_dot_0(_S108, (*kernelContext_1->input_pieces_0)[_S112 + 2U], dots_1[2U][0U]);
    dots_1[2U][1U] = add_dot_0(_S109, _S115, dots_1[2U][1U]);
    dots_1[2U][2U] = add_dot_0(_S110, _S115, dots_1[2U][2U]);
    dots_1[2U][3U] = add_dot_0(_S111, _S115, dots_1[2U][3U]);
    float4 _S116 = (*kernelContext_1->input_pieces_0)[_S112 + 3U];
    dots_1[3U][0U] = add_dot_0(_S108, (*kernelContext_1->input_pieces_0)[_S112 + 3U], dots_1[3U][0U]);
    dots_1[3U][1U] = add_dot_0(_S109, _S116, dots_1[3U][1U]);
    dots_1[3U][2U] = add_dot_0(_S110, _S116, dots_1[3U][2U]);
    dots_1[3U][3U] = add_dot_0(_S111, _S116, dots_1[3U][3U]);
    uint _S117 = (_S105 + 1U) * 64U;
    thread array<float4, int(4)> weights_9;
    uint _S118 = _S117 + place_1;
    float4 _S119 = (*kernelContext_1->weight_pieces_0)[_S118];
    weights_9[0U] = (*kernelContext_1->weight_pieces_0)[_S118];
    float4 _S120 = (*kernelContext_1->weight_pieces_0)[_S118 + 16U];
    weights_9[1U] = (*kernelContext_1->weight_pieces_0)[_S118 + 16U];
    float4 _S121 = (*kernelContext_1->weight_pieces_0)[_S118 + 32U];
    weights_9[2U] = (*kernelContext_1->weight_pieces_0)[_S118 + 32U];
    float4 _S122 = (*kernelContext_1->weight_pieces_0)[_S118 + 48U];
    weights_9[3U] = (*kernelContext_1->weight_pieces_0)[_S118 + 48U];
    uint _S123 = _S117 + row_1;
    float4 _S124 = (*kernelContext_1->input_pieces_0)[_S123];
    dots_1[0U][0U] = add_dot_0(_S119, (*kernelContext_1->input_pieces_0)[_S123], dots_1[0U][0U]);
    dots_1[0U][1U] = add_dot_0(_S120, _S124, dots_1[0U][1U]);
    dots_1[0U][2U] = add_dot_0(_S121, _S124, dots_1[0U][2U]);
    dots_1[0U][3U] = add_dot_0(_S122, _S124, dots_1[0U][3U]);
    float4 _S125 = (*kernelContext_1->input_pieces_0)[_S123 + 1U];
    dots_1[1U][0U] = add_dot_0(_S119, (*kernelContext_1->input_pieces_0)[_S123 + 1U], dots_1[1U][0U]);
    dots_1[1U][1U] = add_dot_0(_S120, _S125, dots_1[1U][1U]);
    dots_1[1U][2U] = add_dot_0(_S121, _S125, dots_1[1U][2U]);
    dots_1[1U][3U] = add_dot_0(_S122, _S125, dots_1[1U][3U]);
    float4 _S126 = (*kernelContext_1->input_pieces_0)[_S123 + 2U];
    dots_1[2U][0U] = add_dot_0(_S119, (*kernelContext_1->input_pieces_0)[_S123 + 2U], dots_1[2U][0U]);
    dots_1[2U][1U] = add_dot_0(_S120, _S126, dots_1[2U][1U]);
    dots_1[2U][2U] = add_dot_0(_S121, _S126, dots_1[2U][2U]);
    dots_1[2U][3U] = add_dot_0(_S122, _S126, dots_1[2U][3U]);
    float4 _S127 = (*kernelContext_1->input_pieces_0)[_S123 + 3U];
    dots_1[3U][0U] = add_dot_0(_S119, (*kernelContext_1->input_pieces_0)[_S123 + 3U], dots_1[3U][0U]);
    dots_1[3U][1U] = add_dot_0(_S120, _S127, dots_1[3U][1U]);
    dots_1[3U][2U] = add_dot_0(_S121, _S127, dots_1[3U][2U]);
    dots_1[3U][3U] = add_dot_0(_S122, _S127, dots_1[3U][3U]);
    uint _S128 = (_S105 + 2U) * 64U;
    thread array<float4, int(4)> weights_10;
    uint _S129 = _S128 + place_1;
    float4 _S130 = (*kernelContext_1->weight_pieces_0)[_S129];
    weights_10[0U] = (*kernelContext_1->weight_pieces_0)[_S129];
    float4 _S131 = (*kernelContext_1->weight_pieces_0)[_S129 + 16U];
    weights_10[1U] = (*kernelContext_1->weight_pieces_0)[_S129 + 16U];
    float4 _S132 = (*kernelContext_1->weight_pieces_0)[_S129 + 32U];
    weights_10[2U] = (*kernelContext_1->weight_pieces_0)[_S129 + 32U];
    float4 _S133 = (*kernelContext_1->weight_pieces_0)[_S129 + 48U];
    weights_10[3U] = (*kernelContext_1->weight_pieces_0)[_S129 + 48U];
    uint _S134 = _S128 + row_1;
    float4 _S135 = (*kernelContext_1->input_pieces_0)[_S134];
    dots_1[0U][0U] = add_dot_0(_S130, (*kernelContext_1->input_pieces_0)[_S134], dots_1[0U][0U]);
    dots_1[0U][1U] = add_dot_0(_S131, _S135, dots_1[0U][1U]);
    dots_1[0U][2U] = add_dot_0(_S132, _S135, dots_1[0U][2U]);
    dots_1[0U][3U] = add_dot_0(_S133, _S135, dots_1[0U][3U]);
    float4 _S136 = (*kernelContext_1->input_pieces_0)[_S134 + 1U];
    dots_1[1U][0U] = add_dot_0(_S130, (*kernelContext_1->input_pieces_0)[_S134 + 1U], dots_1[1U][0U]);
    dots_1[1U][1U] = add_dot_0(_S131, _S136, dots_1[1U][1U]);
    dots_1[1U][2U] = add_dot_0(_S132, _S136, dots_1[1U][2U]);
    dots_1[1U][3U] = add_dot_0(_S133, _S136, dots_1[1U][3U]);
    float4 _S137 = (*kernelContext_1->input_pieces_0)[_S134 + 2U];
    dots_1[2U][0U] = add_dot_0(_S130, (*kernelContext_1->input_pieces_0)[_S134 + 2U], dots_1[2U][0U]);
    dots_1[2U][1U] = add_dot_0(_S131, _S137, dots_1[2U][1U]);
    dots_1[2U][2U] = add_dot_0(_S132, _S137, dots_1[2U][2U]);
    dots_1[2U][3U] = add_dot_0(_S133, _S137, dots_1[2U][3U]);
    float4 _S138 = (*kernelContext_1->input_pieces_0)[_S134 + 3U];
    dots_1[3U][0U] = add_dot_0(_S130, (*kernelContext_1->input_pieces_0)[_S134 + 3U], dots_1[3U][0U]);
    dots_1[3U][1U] = add_dot_0(_S131, _S138, dots_1[3U][1U]);
    dots_1[3U][2U] = add_dot_0(_S132, _S138, dots_1[3U][2U]);
    dots_1[3U][3U] = add_dot_0(_S133, _S138, dots_1[3U][3U]);
    uint _S139 = (_S105 + 3U) * 64U;
    thread array<float4, int(4)> weights_11;
    uint _S140 = _S139 + place_1;
    float4 _S141 = (*kernelContext_1->weight_pieces_0)[_S140];
    weights_11[0U] = (*kernelContext_1->weight_pieces_0)[_S140];
    float4 _S142 = (*kernelContext_1->weight_pieces_0)[_S140 + 16U];
    weights_11[1U] = (*kernelContext_1->weight_pieces_0)[_S140 + 16U];
    float4 _S143 = (*kernelContext_1->weight_pieces_0)[_S140 + 32U];
    weights_11[2U] = (*kernelContext_1->weight_pieces_0)[_S140 + 32U];
    float4 _S144 = (*kernelContext_1->weight_pieces_0)[_S140 + 48U];
    weights_11[3U] = (*kernelContext_1->weight_pieces_0)[_S140 + 48U];
    uint _S145 = _S139 + row_1;
    float4 _S146 = (*kernelContext_1->input_pieces_0)[_S145];
    dots_1[0U][0U] = add_dot_0(_S141, (*kernelContext_1->input_pieces_0)[_S145], dots_1[0U][0U]);
    dots_1[0U][1U] = add_dot_0(_S142, _S146, dots_1[0U][1U]);
    dots_1[0U][2U] = add_dot_0(_S143, _S146, dots_1[0U][2U]);
    float _S147 = add_dot_0(_S144, _S146, dots_1[0U][3U]);
    dots_1[0U][3U] = _S147;
    float4 _S148 = (*kernelContext_1->input_pieces_0)[_S145 + 1U];
    dots_1[1U][0U] = add_dot_0(_S141, (*kernelContext_1->input_pieces_0)[_S145 + 1U], dots_1[1U][0U]);
    dots_1[1U][1U] = add_dot_0(_S142, _S148, dots_1[1U][1U]);
    dots_1[1U][2U] = add_dot_0(_S143, _S148, dots_1[1U][2U]);
    float _S149 = add_dot_0(_S144, _S148, dots_1[1U][3U]);
    dots_1[1U][3U] = _S149;
    float4 _S150 = (*kernelContext_1->input_pieces_0)[_S145 + 2U];
    dots_1[2U][0U] = add_dot_0(_S141, (*kernelContext_1->input_pieces_0)[_S145 + 2U], dots_1[2U][0U]);
    dots_1[2U][1U] = add_dot_0(_S142, _S150, dots_1[2U][1U]);
    dots_1[2U][2U] = add_dot_0(_S143, _S150, dots_1[2U][2U]);
    float _S151 = add_dot_0(_S144, _S150, dots_1[2U][3U]);
    dots_1[2U][3U] = _S151;
    float4 _S152 = (*kernelContext_1->input_pieces_0)[_S145 + 3U];
    dots_1[3U][0U] = add_dot_0(_S141, (*kernelContext_1->input_pieces_0)[_S145 + 3U], dots_1[3U][0U]);
    dots_1[3U][1U] = add_dot_0(_S142, _S152, dots_1[3U][1U]);
    dots_1[3U][2U] = add_dot_0(_S143, _S152, dots_1[3U][2U]);
    float _S153 = add_dot_0(_S144, _S152, dots_1[3U][3U]);
    dots_1[3U][3U] = _S153;
    uint _S154 = block_1 * 64U;
    uint _S155 = _S154 + place_1;
    float4 _S156 = (*kernelContext_1->weight_factors_0)[_S155];
    uint _S157 = _S154 + row_1;
    terms_1[0U].x = fma((*kernelContext_1->weight_factors_0)[_S155][2U], (*kernelContext_1->input_factors_0)[_S157].z, dots_1[0U][0U] * (*kernelContext_1->weight_factors_0)[_S155][int(0)]);
    terms_1[1U].x = fma(_S156[2U], (*kernelContext_1->input_factors_0)[_S157 + 1U].z, dots_1[1U][0U] * _S156[int(0)]);
    terms_1[2U].x = fma(_S156[2U], (*kernelContext_1->input_factors_0)[_S157 + 2U].z, dots_1[2U][0U] * _S156[int(0)]);
    terms_1[3U].x = fma(_S156[2U], (*kernelContext_1->input_factors_0)[_S157 + 3U].z, dots_1[3U][0U] * _S156[int(0)]);
    float4 _S158 = (*kernelContext_1->weight_factors_0)[_S155 + 16U];
    terms_1[0U].y = fma((*kernelContext_1->weight_factors_0)[_S155 + 16U][2U], (*kernelContext_1->input_factors_0)[_S157].z, dots_1[0U][1U] * (*kernelContext_1->weight_factors_0)[_S155 + 16U][int(0)]);
    terms_1[1U].y = fma(_S158[2U], (*kernelContext_1->input_factors_0)[_S157 + 1U].z, dots_1[1U][1U] * _S158[int(0)]);
    terms_1[2U].y = fma(_S158[2U], (*kernelContext_1->input_factors_0)[_S157 + 2U].z, dots_1[2U][1U] * _S158[int(0)]);
    terms_1[3U].y = fma(_S158[2U], (*kernelContext_1->input_factors_0)[_S157 + 3U].z, dots_1[3U][1U] * _S158[int(0)]);
    float4 _S159 = (*kernelContext_1->weight_factors_0)[_S155 + 32U];
    terms_1[0U].z = fma((*kernelContext_1->weight_factors_0)[_S155 + 32U][2U], (*kernelContext_1->input_factors_0)[_S157].z, dots_1[0U][2U] * (*kernelContext_1->weight_factors_0)[_S155 + 32U][int(0)]);
    terms_1[1U].z = fma(_S159[2U], (*kernelContext_1->input_factors_0)[_S157 + 1U].z, dots_1[1U][2U] * _S159[int(0)]);
    terms_1[2U].z = fma(_S159[2U], (*kernelContext_1->input_factors_0)[_S157 + 2U].z, dots_1[2U][2U] * _S159[int(0)]);
    terms_1[3U].z = fma(_S159[2U], (*kernelContext_1->input_factors_0)[_S157 + 3U].z, dots_1[3U][2U] * _S159[int(0)]);
    float4 _S160 = (*kernelContext_1->weight_factors_0)[_S155 + 48U];
    terms_1[0U].w = fma((*kernelContext_1->weight_factors_0)[_S155 + 48U][2U], (*kernelContext_1->input_factors_0)[_S157].z, _S147 * (*kernelContext_1->weight_factors_0)[_S155 + 48U][int(0)]);
    terms_1[1U].w = fma(_S160[2U], (*kernelContext_1->input_factors_0)[_S157 + 1U].z, _S149 * _S160[int(0)]);
    terms_1[2U].w = fma(_S160[2U], (*kernelContext_1->input_factors_0)[_S157 + 2U].z, _S151 * _S160[int(0)]);
    terms_1[3U].w = fma(_S160[2U], (*kernelContext_1->input_factors_0)[_S157 + 3U].z, _S153 * _S160[int(0)]);
    thread array<array<float, int(4)>, int(4)> dots_2;
    dots_2[int(0)] = _S104;
    dots_2[int(1)] = _S104;
    dots_2[int(2)] = _S104;
    dots_2[int(3)] = _S104;
    uint _S161 = _S105 + 4U;
    uint _S162 = _S161 * 64U;
    thread array<float4, int(4)> weights_12;
    uint _S163 = _S162 + place_1;
    float4 _S164 = (*kernelContext_1->weight_pieces_0)[_S163];
    weights_12[0U] = (*kernelContext_1->weight_pieces_0)[_S163];
    float4 _S165 = (*kernelContext_1->weight_pieces_0)[_S163 + 16U];
    weights_12[1U] = (*kernelContext_1->weight_pieces_0)[_S163 + 16U];
    float4 _S166 = (*kernelContext_1->weight_pieces_0)[_S163 + 32U];
    weights_12[2U] = (*kernelContext_1->weight_pieces_0)[_S163 + 32U];
    float4 _S167 = (*kernelContext_1->weight_pieces_0)[_S163 + 48U];
    weights_12[3U] = (*kernelContext_1->weight_pieces_0)[_S163 + 48U];
    uint _S168 = _S162 + row_1;
    float4 _S169 = (*kernelContext_1->input_pieces_0)[_S168];
    dots_2[0U][0U] = add_dot_0(_S164, (*kernelContext_1->input_pieces_0)[_S168], dots_2[0U][0U]);
    dots_2[0U][1U] = add_dot_0(_S165, _S169, dots_2[0U][1U]);
    dots_2[0U][2U] = add_dot_0(_S166, _S169, dots_2[0U][2U]);
    dots_2[0U][3U] = add_dot_0(_S167, _S169, dots_2[0U][3U]);
    float4 _S170 = (*kernelContext_1->input_pieces_0)[_S168 + 1U];
    dots_2[1U][0U] = add_dot_0(_S164, (*kernelContext_1->input_pieces_0)[_S168 + 1U], dots_2[1U][0U]);
    dots_2[1U][1U] = add_dot_0(_S165, _S170, dots_2[1U][1U]);
    dots_2[1U][2U] = add_dot_0(_S166, _S170, dots_2[1U][2U]);
    dots_2[1U][3U] = add_dot_0(_S167, _S170, dots_2[1U][3U]);
    float4 _S171 = (*kernelContext_1->input_pieces_0)[_S168 + 2U];
    dots_2[2U][0U] = add_dot_0(_S164, (*kernelContext_1->input_pieces_0)[_S168 + 2U], dots_2[2U][0U]);
    dots_2[2U][1U] = add_dot_0(_S165, _S171, dots_2[2U][1U]);
    dots_2[2U][2U] = add_dot_0(_S166, _S171, dots_2[2U][2U]);
    dots_2[2U][3U] = add_dot_0(_S167, _S171, dots_2[2U][3U]);
    float4 _S172 = (*kernelContext_1->input_pieces_0)[_S168 + 3U];
    dots_2[3U][0U] = add_dot_0(_S164, (*kernelContext_1->input_pieces_0)[_S168 + 3U], dots_2[3U][0U]);
    dots_2[3U][1U] = add_dot_0(_S165, _S172, dots_2[3U][1U]);
    dots_2[3U][2U] = add_dot_0(_S166, _S172, dots_2[3U][2U]);
    dots_2[3U][3U] = add_dot_0(_S167, _S172, dots_2[3U][3U]);
    uint _S173 = (_S161 + 1U) * 64U;
    thread array<float4, int(4)> weights_13;
    uint _S174 = _S173 + place_1;
    float4 _S175 = (*kernelContext_1->weight_pieces_0)[_S174];
    weights_13[0U] = (*kernelContext_1->weight_pieces_0)[_S174];
    float4 _S176 = (*kernelContext_1->weight_pieces_0)[_S174 + 16U];
    weights_13[1U] = (*kernelContext_1->weight_pieces_0)[_S174 + 16U];
    float4 _S177 = (*kernelContext_1->weight_pieces_0)[_S174 + 32U];
    weights_13[2U] = (*kernelContext_1->weight_pieces_0)[_S174 + 32U];
    float4 _S178 = (*kernelContext_1->weight_pieces_0)[_S174 + 48U];
    weights_13[3U] = (*kernelContext_1->weight_pieces_0)[_S174 + 48U];
    uint _S179 = _S173 + row_1;
    float4 _S180 = (*kernelContext_1->input_pieces_0)[_S179];
    dots_2[0U][0U] = add_dot_0(_S175, (*kernelContext_1->input_pieces_0)[_S179], dots_2[0U][0U]);
    dots_2[0U][1U] = add_dot_0(_S176, _S180, dots_2[0U][1U]);
    dots_2[0U][2U] = add_dot_0(_S177, _S180, dots_2[0U][2U]);
    dots_2[0U][3U] = add_dot_0(_S178, _S180, dots_2[0U][3U]);
    float4 _S181 = (*kernelContext_1->input_pieces_0)[_S179 + 1U];
    dots_2[1U][0U] = add_dot_0(_S175, (*kernelContext_1->input_pieces_0)[_S179 + 1U], dots_2[1U][0U]);
    dots_2[1U][1U] = add_dot_0(_S176, _S181, dots_2[1U][1U]);
    dots_2[1U][2U] = add_dot_0(_S177, _S181, dots_2[1U][2U]);
    dots_2[1U][3U] = add_dot_0(_S178, _S181, dots_2[1U][3U]);
    float4 _S182 = (*kernelContext_1->input_pieces_0)[_S179 + 2U];
    dots_2[2U][0U] = add_dot_0(_S175, (*kernelContext_1->input_pieces_0)[_S179 + 2U], dots_2[2U][0U]);
    dots_2[2U][1U] = add_dot_0(_S176, _S182, dots_2[2U][1U]);
    dots_2[2U][2U] = add_dot_0(_S177, _S182, dots_2[2U][2U]);
    dots_2[2U][3U] = add_dot_0(_S178, _S182, dots_2[2U][3U]);
    float4 _S183 = (*kernelContext_1->input_pieces_0)[_S179 + 3U];
    dots_2[3U][0U] = add_dot_0(_S175, (*kernelContext_1->input_pieces_0)[_S179 + 3U], dots_2[3U][0U]);
    dots_2[3U][1U] = add_dot_0(_S176, _S183, dots_2[3U][1U]);
    dots_2[3U][2U] = add_dot_0(_S177, _S183, dots_2[3U][2U]);
    dots_2[3U][3U] = add_dot_0(_S178, _S183, dots_2[3U][3U]);
    uint _S184 = (_S161 + 2U) * 64U;
    thread array<float4, int(4)> weights_14;
    uint _S185 = _S184 + place_1;
    float4 _S186 = (*kernelContext_1->weight_pieces_0)[_S185];
    weights_14[0U] = (*kernelContext_1->weight_pieces_0)[_S185];
    float4 _S187 = (*kernelContext_1->weight_pieces_0)[_S185 + 16U];
    weights_14[1U] = (*kernelContext_1->weight_pieces_0)[_S185 + 16U];
    float4 _S188 = (*kernelContext_1->weight_pieces_0)[_S185 + 32U];
    weights_14[2U] = (*kernelContext_1->weight_pieces_0)[_S185 + 32U];
    float4 _S189 = (*kernelContext_1->weight_pieces_0)[_S185 + 48U];
    weights_14[3U] = (*kernelContext_1->weight_pieces_0)[_S185 + 48U];
    uint _S190 = _S184 + row_1;
    float4 _S191 = (*kernelContext_1->input_pieces_0)[_S190];
    dots_2[0U][0U] = add_dot_0(_S186, (*kernelContext_1->input_pieces_0)[_S190], dots_2[0U][0U]);
    dots_2[0U][1U] = add_dot_0(_S187, _S191, dots_2[0U][1U]);
    dots_2[0U][2U] = add_dot_0(_S188, _S191, dots_2[0U][2U]);
    dots_2[0U][3U] = add_dot_0(_S189, _S191, dots_2[0U][3U]);
    float4 _S192 = (*kernelContext_1->input_pieces_0)[_S190 + 1U];
    dots_2[1U][0U] = add_dot_0(_S186, (*kernelContext_1->input_pieces_0)[_S190 + 1U], dots_2[1U][0U]);
    dots_2[1U][1U] = add_dot_0(_S187, _S192, dots_2[1U][1U]);
    dots_2[1U][2U] = add_dot_0(_S188, _S192, dots_2[1U][2U]);
    dots_2[1U][3U] = add_dot_0(_S189, _S192, dots_2[1U][3U]);
    float4 _S193 = (*kernelContext_1->input_pieces_0)[_S190 + 2U];
    dots_2[2U][0U] = add_dot_0(_S186, (*kernelContext_1->input_pieces_0)[_S190 + 2U], dots_2[2U][0U]);
    dots_2[2U][1U] = add_dot_0(_S187, _S193, dots_2[2U][1U]);
    dots_2[2U][2U] = add_dot_0(_S188, _S193, dots_2[2U][2U]);
    dots_2[2U][3U] = add_dot_0(_S189, _S193, dots_2[2U][3U]);
    float4 _S194 = (*kernelContext_1->input_pieces_0)[_S190 + 3U];
    dots_2[3U][0U] = add_dot_0(_S186, (*kernelContext_1->input_pieces_0)[_S190 + 3U], dots_2[3U][0U]);
    dots_2[3U][1U] = add_dot_0(_S187, _S194, dots_2[3U][1U]);
    dots_2[3U][2U] = add_dot_0(_S188, _S194, dots_2[3U][2U]);
    dots_2[3U][3U] = add_dot_0(_S189, _S194, dots_2[3U][3U]);
    uint _S195 = (_S161 + 3U) * 64U;
    thread array<float4, int(4)> weights_15;
    uint _S196 = _S195 + place_1;
    float4 _S197 = (*kernelContext_1->weight_pieces_0)[_S196];
    weights_15[0U] = (*kernelContext_1->weight_pieces_0)[_S196];
    float4 _S198 = (*kernelContext_1->weight_pieces_0)[_S196 + 16U];
    weights_15[1U] = (*kernelContext_1->weight_pieces_0)[_S196 + 16U];
    float4 _S199 = (*kernelContext_1->weight_pieces_0)[_S196 + 32U];
    weights_15[2U] = (*kernelContext_1->weight_pieces_0)[_S196 + 32U];
    float4 _S200 = (*kernelContext_1->weight_pieces_0)[_S196 + 48U];
    weights_15[3U] = (*kernelContext_1->weight_pieces_0)[_S196 + 48U];
    uint _S201 = _S195 + row_1;
    float4 _S202 = (*kernelContext_1->input_pieces_0)[_S201];
    dots_2[0U][0U] = add_dot_0(_S197, (*kernelContext_1->input_pieces_0)[_S201], dots_2[0U][0U]);
    dots_2[0U][1U] = add_dot_0(_S198, _S202, dots_2[0U][1U]);
    dots_2[0U][2U] = add_dot_0(_S199, _S202, dots_2[0U][2U]);
    float _S203 = add_dot_0(_S200, _S202, dots_2[0U][3U]);
    dots_2[0U][3U] = _S203;
    float4 _S204 = (*kernelContext_1->input_pieces_0)[_S201 + 1U];
    dots_2[1U][0U] = add_dot_0(_S197, (*kernelContext_1->input_pieces_0)[_S201 + 1U], dots_2[1U][0U]);
    dots_2[1U][1U] = add_dot_0(_S198, _S204, dots_2[1U][1U]);
    dots_2[1U][2U] = add_dot_0(_S199, _S204, dots_2[1U][2U]);
    float _S205 = add_dot_0(_S200, _S204, dots_2[1U][3U]);
    dots_2[1U][3U] = _S205;
    float4 _S206 = (*kernelContext_1->input_pieces_0)[_S201 + 2U];
    dots_2[2U][0U] = add_dot_0(_S197, (*kernelContext_1->input_pieces_0)[_S201 + 2U], dots_2[2U][0U]);
    dots_2[2U][1U] = add_dot_0(_S198, _S206, dots_2[2U][1U]);
    dots_2[2U][2U] = add_dot_0(_S199, _S206, dots_2[2U][2U]);
    float _S207 = add_dot_0(_S200, _S206, dots_2[2U][3U]);
    dots_2[2U][3U] = _S207;
    float4 _S208 = (*kernelContext_1->input_pieces_0)[_S201 + 3U];
    dots_2[3U][0U] = add_dot_0(_S197, (*kernelContext_1->input_pieces_0)[_S201 + 3U], dots_2[3U][0U]);
    dots_2[3U][1U] = add_dot_0(_S198, _S208, dots_2[3U][1U]);
    dots_2[3U][2U] = add_dot_0(_S199, _S208, dots_2[3U][2U]);
    float _S209 = add_dot_0(_S200, _S208, dots_2[3U][3U]);
    dots_2[3U][3U] = _S209;
    float4 _S210 = (*kernelContext_1->weight_factors_0)[_S155];
    terms_1[0U].x = fma((*kernelContext_1->weight_factors_0)[_S155][3U], (*kernelContext_1->input_factors_0)[_S157].w, fma(dots_2[0U][0U], (*kernelContext_1->weight_factors_0)[_S155][int(1)], terms_1[0U].x));
    terms_1[1U].x = fma(_S210[3U], (*kernelContext_1->input_factors_0)[_S157 + 1U].w, fma(dots_2[1U][0U], _S210[int(1)], terms_1[1U].x));
    terms_1[2U].x = fma(_S210[3U], (*kernelContext_1->input_factors_0)[_S157 + 2U].w, fma(dots_2[2U][0U], _S210[int(1)], terms_1[2U].x));
    terms_1[3U].x = fma(_S210[3U], (*kernelContext_1->input_factors_0)[_S157 + 3U].w, fma(dots_2[3U][0U], _S210[int(1)], terms_1[3U].x));
    float4 _S211 = (*kernelContext_1->weight_factors_0)[_S155 + 16U];
    terms_1[0U].y = fma((*kernelContext_1->weight_factors_0)[_S155 + 16U][3U], (*kernelContext_1->input_factors_0)[_S157].w, fma(dots_2[0U][1U], (*kernelContext_1->weight_factors_0)[_S155 + 16U][int(1)], terms_1[0U].y));
    terms_1[1U].y = fma(_S211[3U], (*kernelContext_1->input_factors_0)[_S157 + 1U].w, fma(dots_2[1U][1U], _S211[int(1)], terms_1[1U].y));
    terms_1[2U].y = fma(_S211[3U], (*kernelContext_1->input_factors_0)[_S157 + 2U].w, fma(dots_2[2U][1U], _S211[int(1)], terms_1[2U].y));
    terms_1[3U].y = fma(_S211[3U], (*kernelContext_1->input_factors_0)[_S157 + 3U].w, fma(dots_2[3U][1U], _S211[int(1)], terms_1[3U].y));
    float4 _S212 = (*kernelContext_1->weight_factors_0)[_S155 + 32U];
    terms_1[0U].z = fma((*kernelContext_1->weight_factors_0)[_S155 + 32U][3U], (*kernelContext_1->input_factors_0)[_S157].w, fma(dots_2[0U][2U], (*kernelContext_1->weight_factors_0)[_S155 + 32U][int(1)], terms_1[0U].z));
    terms_1[1U].z = fma(_S212[3U], (*kernelContext_1->input_factors_0)[_S157 + 1U].w, fma(dots_2[1U][2U], _S212[int(1)], terms_1[1U].z));
    terms_1[2U].z = fma(_S212[3U], (*kernelContext_1->input_factors_0)[_S157 + 2U].w, fma(dots_2[2U][2U], _S212[int(1)], terms_1[2U].z));
    terms_1[3U].z = fma(_S212[3U], (*kernelContext_1->input_factors_0)[_S157 + 3U].w, fma(dots_2[3U][2U], _S212[int(1)], terms_1[3U].z));
    float4 _S213 = (*kernelContext_1->weight_factors_0)[_S155 + 48U];
    terms_1[0U].w = fma((*kernelContext_1->weight_factors_0)[_S155 + 48U][3U], (*kernelContext_1->input_factors_0)[_S157].w, fma(_S203, (*kernelContext_1->weight_factors_0)[_S155 + 48U][int(1)], terms_1[0U].w));
    terms_1[1U].w = fma(_S213[3U], (*kernelContext_1->input_factors_0)[_S157 + 1U].w, fma(_S205, _S213[int(1)], terms_1[1U].w));
    terms_1[2U].w = fma(_S213[3U], (*kernelContext_1->input_factors_0)[_S157 + 2U].w, fma(_S207, _S213[int(1)], terms_1[2U].w));
    terms_1[3U].w = fma(_S213[3U], (*kernelContext_1->input_factors_0)[_S157 + 3U].w, fma(_S209, _S213[int(1)], terms_1[3U].w));
    (*sums_1)[0U] = fma(terms_1[0U], float4((*kernelContext_1->input_factors_0)[_S157].x) , (*sums_1)[0U]);
    (*sums_1)[1U] = fma(terms_1[1U], float4((*kernelContext_1->input_factors_0)[_S157 + 1U].x) , (*sums_1)[1U]);
    (*sums_1)[2U] = fma(terms_1[2U], float4((*kernelContext_1->input_factors_0)[_S157 + 2U].x) , (*sums_1)[2U]);
    (*sums_1)[3U] = fma(terms_1[3U], float4((*kernelContext_1->input_factors_0)[_S157 + 3U].x) , (*sums_1)[3U]);
    return;
}

struct Mark_0
{
    uint is_claimed_1;
    uint progress_0;
};

bool begin_task_0(uint task_0, uint thread_0, KernelContext_0 thread* kernelContext_2)
{
    if(thread_0 == 0U)
    {
        Mark_0 device* mark_0 = (Mark_0 device*)kernelContext_2->launch_0->marks_0 + task_0;
        uint _S214 = mark_0->is_claimed_1;
        *kernelContext_2->is_claimed_0 = mark_0->is_claimed_1;
        if(_S214 == 0U)
        {
            mark_0->progress_0 = 1U;
        }
        atomic_store_explicit(kernelContext_2->declines_0, 0U, memory_order_relaxed);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return (*kernelContext_2->is_claimed_0) == 0U;
}

bool has_two_groups_0(uint type_0)
{
    bool _S215;
    if(type_0 == 5U)
    {
        _S215 = true;
    }
    else
    {
        _S215 = type_0 == 6U;
    }
    if(_S215)
    {
        _S215 = true;
    }
    else
    {
        _S215 = type_0 == 9U;
    }
    if(_S215)
    {
        _S215 = true;
    }
    else
    {
        _S215 = type_0 == 16U;
    }
    if(_S215)
    {
        _S215 = true;
    }
    else
    {
        _S215 = type_0 == 17U;
    }
    if(_S215)
    {
        _S215 = true;
    }
    else
    {
        _S215 = type_0 == 19U;
    }
    if(_S215)
    {
        _S215 = true;
    }
    else
    {
        _S215 = type_0 == 24U;
    }
    if(_S215)
    {
        _S215 = true;
    }
    else
    {
        _S215 = type_0 == 25U;
    }
    return _S215;
}

uint part_bits_0(uint type_1)
{
    int _S216;
    if(type_1 == 29U)
    {
        _S216 = int(1);
    }
    else
    {
        _S216 = int(0);
    }
    return uint(_S216);
}

uint4 load_words_0(ulong address_0)
{
    return uint4(*(packed_uint4 device*)address_0) ;
}

bool is_outside_0(uint bits_0, int low_0, int high_0)
{
    return (((bits_0 >> 23U) & 255U) - uint(int(127) + low_0)) >= uint(high_0 - low_0);
}

void require_within_0(uint bits_1, int low_1, int high_1, KernelContext_0 thread* kernelContext_3)
{
    kernelContext_3->has_met_hazard_0 = (kernelContext_3->has_met_hazard_0) | (((bits_1 << 1U) != 0U) & (is_outside_0(bits_1, low_1, high_1)));
    return;
}

float safe_float_0(uint bits_2, KernelContext_0 thread* kernelContext_4)
{
    require_within_0(bits_2, int(-32), int(32), kernelContext_4);
    return (as_type<float>((bits_2)));
}

struct Input_0
{
    array<uint, int(8)> words_0;
    float4 factors_0;
};

Input_0 Input_x24init_0(const array<uint, int(8)> thread* words_1, float4 factors_1)
{
    thread Input_0 _S217;
    (&_S217)->words_0 = *words_1;
    (&_S217)->factors_0 = factors_1;
    return _S217;
}

struct ProductTask_0
{
    ulong weights_16;
    ulong scales_0;
    ulong offsets_0;
    ulong codebook_0;
    ulong panel_0;
    ulong out_0;
    uint type_2;
    uint rows_0;
    uint outputs_0;
    uint blocks_0;
    uint out_stride_0;
    uint row_bytes_0;
    uint banded_outputs_0;
    uint scale_type_0;
    uint group_blocks_0;
    uint group_row_shift_0;
    uint skipped_rows_0;
    uint plane_row_bytes_0;
};

Input_0 load_input_0(const ProductTask_0 thread* task_1, uint row_2, uint index_0, KernelContext_0 thread* kernelContext_5)
{
    uint bits_3 = part_bits_0(task_1->type_2);
    ulong address_1 = task_1->panel_0 + ulong(((((index_0 >> bits_3) * task_1->rows_0 + row_2) << bits_3) + (index_0 & bits_3)) * 48U);
    uint4 low_2 = load_words_0(address_1);
    uint4 high_2 = load_words_0(address_1 + 16UL);
    uint4 factors_2 = load_words_0(address_1 + 32UL);
    uint _S218 = low_2.x;
    uint _S219 = low_2.y;
    uint _S220 = low_2.z;
    uint _S221 = low_2.w;
    uint _S222 = high_2.x;
    uint _S223 = high_2.y;
    uint _S224 = high_2.z;
    uint _S225 = high_2.w;
    float _S226 = safe_float_0(factors_2.x, kernelContext_5);
    float4 _S227 = float4(_S226, (as_type<float3>((factors_2.yzw))));
    thread array<uint, int(8)> _S228;
    _S228[int(0)] = _S218;
    _S228[int(1)] = _S219;
    _S228[int(2)] = _S220;
    _S228[int(3)] = _S221;
    _S228[int(4)] = _S222;
    _S228[int(5)] = _S223;
    _S228[int(6)] = _S224;
    _S228[int(7)] = _S225;
    Input_0 _S229 = Input_x24init_0(&_S228, _S227);
    return _S229;
}

struct Bytes_0
{
    uint device* words_2;
    uint skipped_0;
};

Bytes_0 Bytes_x24init_0(ulong address_2)
{
    thread Bytes_0 _S230;
    uint _S231 = uint(address_2) & 3U;
    (&_S230)->skipped_0 = _S231;
    (&_S230)->words_2 = (uint device*)(address_2 - ulong(_S231));
    return _S230;
}

struct Stored_0
{
    Bytes_0 bytes_0;
    uint start_0;
    uint spread_0;
    uint lane_0;
};

Stored_0 Stored_x24init_0(const ProductTask_0 thread* task_2, uint output_0)
{
    bool is_banded_0 = output_0 < (task_2->banded_outputs_0);
    thread Stored_0 _S232;
    Bytes_0 _S233 = Bytes_x24init_0(task_2->weights_16);
    (&_S232)->bytes_0 = _S233;
    int _S234;
    if(is_banded_0)
    {
        _S234 = int(16);
    }
    else
    {
        _S234 = int(1);
    }
    (&_S232)->spread_0 = uint(_S234);
    uint _S235;
    if(is_banded_0)
    {
        _S235 = output_0 % 16U;
    }
    else
    {
        _S235 = 0U;
    }
    (&_S232)->lane_0 = _S235;
    (&_S232)->start_0 = (output_0 - _S235) * task_2->row_bytes_0;
    return _S232;
}

Stored_0 Stored_skip_0(const Stored_0 thread* this_0, uint count_0)
{
    thread Stored_0 rest_0 = *this_0;
    (&rest_0)->start_0 = (&rest_0)->start_0 + count_0 * this_0->spread_0;
    return rest_0;
}

struct Block_0
{
    array<uint, int(8)> words_3;
    float2 scale_0;
    float2 minimum_0;
};

Block_0 Block_x24init_0(const array<uint, int(8)> thread* words_4, float2 scale_1, float2 minimum_1)
{
    thread Block_0 _S236;
    (&_S236)->words_3 = *words_4;
    (&_S236)->scale_0 = scale_1;
    (&_S236)->minimum_0 = minimum_1;
    return _S236;
}

uint Bytes_word_0(const Bytes_0 thread* this_1, uint at_0)
{
    uint _S237 = at_0 + this_1->skipped_0;
    uint device* _S238 = this_1->words_2;
    uint low_3 = *(this_1->words_2 + _S237 / 4U);
    uint shift_0 = _S237 % 4U * 8U;
    uint _S239;
    if(shift_0 == 0U)
    {
        _S239 = low_3;
    }
    else
    {
        _S239 = (low_3 >> shift_0) | ((*(_S238 + (_S237 / 4U + 1U))) << (32U - shift_0));
    }
    return _S239;
}

float safe_half_0(uint bits_4, KernelContext_0 thread* kernelContext_6)
{
    uint magnitude_0 = bits_4 & 32767U;
    kernelContext_6->has_met_hazard_0 = (kernelContext_6->has_met_hazard_0) | (magnitude_0 >= 31744U);
    uint subnormal_0 = (as_type<uint>((float(magnitude_0) * (as_type<float>((int(864026624)))))));
    uint normal_0 = (magnitude_0 << 13U) + 939524096U;
    uint _S240;
    if(magnitude_0 < 1024U)
    {
        _S240 = subnormal_0;
    }
    else
    {
        _S240 = normal_0;
    }
    return (as_type<float>((_S240 | ((bits_4 & 32768U) << 16U))));
}

float Stored_scale_0(const Stored_0 thread* this_2, uint at_1, KernelContext_0 thread* kernelContext_7)
{
    uint _S241 = Bytes_word_0(&this_2->bytes_0, this_2->start_0 + at_1 * this_2->spread_0 + 2U * this_2->lane_0);
    float _S242 = safe_half_0(_S241, kernelContext_7);
    return _S242;
}

uint Stored_word_0(const Stored_0 thread* this_3, uint at_2)
{
    uint _S243 = Bytes_word_0(&this_3->bytes_0, this_3->start_0 + at_2 * this_3->spread_0 + 4U * this_3->lane_0);
    return _S243;
}

Block_0 unpack_q8_0_0(const Stored_0 thread* stored_0, KernelContext_0 thread* kernelContext_8)
{
    float2 _S244 = float2(0.0) ;
    thread array<uint, int(8)> _S245;
    _S245[int(0)] = 0U;
    _S245[int(1)] = 0U;
    _S245[int(2)] = 0U;
    _S245[int(3)] = 0U;
    _S245[int(4)] = 0U;
    _S245[int(5)] = 0U;
    _S245[int(6)] = 0U;
    _S245[int(7)] = 0U;
    Block_0 _S246 = Block_x24init_0(&_S245, _S244, _S244);
    thread Block_0 block_2 = _S246;
    float _S247 = Stored_scale_0(stored_0, 0U, kernelContext_8);
    (&block_2)->scale_0 = float2(_S247) ;
    uint _S248 = Stored_word_0(stored_0, 2U);
    (&block_2)->words_3[0U] = _S248;
    uint _S249 = Stored_word_0(stored_0, 6U);
    (&block_2)->words_3[1U] = _S249;
    uint _S250 = Stored_word_0(stored_0, 10U);
    (&block_2)->words_3[2U] = _S250;
    uint _S251 = Stored_word_0(stored_0, 14U);
    (&block_2)->words_3[3U] = _S251;
    uint _S252 = Stored_word_0(stored_0, 18U);
    (&block_2)->words_3[4U] = _S252;
    uint _S253 = Stored_word_0(stored_0, 22U);
    (&block_2)->words_3[5U] = _S253;
    uint _S254 = Stored_word_0(stored_0, 26U);
    (&block_2)->words_3[6U] = _S254;
    uint _S255 = Stored_word_0(stored_0, 30U);
    (&block_2)->words_3[7U] = _S255;
    return block_2;
}

uint bits_of_bytes_0(uint word_0, uint first_0, uint count_1)
{
    return (word_0 >> first_0) & (16843009U * ((1U << count_1) - 1U));
}

Block_0 split_nibbles_0(const Stored_0 thread* stored_1, uint at_3)
{
    float2 _S256 = float2(0.0) ;
    thread array<uint, int(8)> _S257;
    _S257[int(0)] = 0U;
    _S257[int(1)] = 0U;
    _S257[int(2)] = 0U;
    _S257[int(3)] = 0U;
    _S257[int(4)] = 0U;
    _S257[int(5)] = 0U;
    _S257[int(6)] = 0U;
    _S257[int(7)] = 0U;
    Block_0 _S258 = Block_x24init_0(&_S257, _S256, _S256);
    thread Block_0 block_3 = _S258;
    uint _S259 = Stored_word_0(stored_1, at_3);
    (&block_3)->words_3[0U] = bits_of_bytes_0(_S259, 0U, 4U);
    (&block_3)->words_3[4U] = bits_of_bytes_0(_S259, 4U, 4U);
    uint _S260 = Stored_word_0(stored_1, at_3 + 4U);
    (&block_3)->words_3[1U] = bits_of_bytes_0(_S260, 0U, 4U);
    (&block_3)->words_3[5U] = bits_of_bytes_0(_S260, 4U, 4U);
    uint _S261 = Stored_word_0(stored_1, at_3 + 8U);
    (&block_3)->words_3[2U] = bits_of_bytes_0(_S261, 0U, 4U);
    (&block_3)->words_3[6U] = bits_of_bytes_0(_S261, 4U, 4U);
    uint _S262 = Stored_word_0(stored_1, at_3 + 12U);
    (&block_3)->words_3[3U] = bits_of_bytes_0(_S262, 0U, 4U);
    (&block_3)->words_3[7U] = bits_of_bytes_0(_S262, 4U, 4U);
    return block_3;
}

uint spread_bits_0(uint bits_5, uint first_1)
{
    return (((bits_5 >> first_1) & 15U) * 2113665U) & 16843009U;
}

uint centred_0(uint word_1, uint centre_0)
{
    return ((word_1 | 2155905152U) - centre_0 * 16843009U) ^ 2155905152U;
}

void centre_1(Block_0 thread* block_4, uint by_0)
{
    block_4->words_3[0U] = centred_0(block_4->words_3[0U], by_0);
    block_4->words_3[1U] = centred_0(block_4->words_3[1U], by_0);
    block_4->words_3[2U] = centred_0(block_4->words_3[2U], by_0);
    block_4->words_3[3U] = centred_0(block_4->words_3[3U], by_0);
    block_4->words_3[4U] = centred_0(block_4->words_3[4U], by_0);
    block_4->words_3[5U] = centred_0(block_4->words_3[5U], by_0);
    block_4->words_3[6U] = centred_0(block_4->words_3[6U], by_0);
    block_4->words_3[7U] = centred_0(block_4->words_3[7U], by_0);
    return;
}

Block_0 unpack_nibbles_0(const Stored_0 thread* row_3, uint index_1, uint bits_6, bool has_offset_0, KernelContext_0 thread* kernelContext_9)
{
    int _S263;
    if(has_offset_0)
    {
        _S263 = int(4);
    }
    else
    {
        _S263 = int(2);
    }
    uint size_0 = uint(_S263) + 4U * bits_6;
    Stored_0 _S264 = Stored_skip_0(row_3, index_1 * size_0);
    uint _S265 = size_0 - 16U;
    thread Stored_0 _S266 = _S264;
    Block_0 _S267 = split_nibbles_0(&_S266, _S265);
    thread Block_0 block_5 = _S267;
    if(bits_6 == 5U)
    {
        uint _S268 = size_0 - 20U;
        thread Stored_0 _S269 = _S264;
        uint _S270 = Stored_word_0(&_S269, _S268);
        (&block_5)->words_3[0U] = ((&block_5)->words_3[0U]) | ((spread_bits_0(_S270, 0U)) << 4U);
        (&block_5)->words_3[1U] = ((&block_5)->words_3[1U]) | ((spread_bits_0(_S270, 4U)) << 4U);
        (&block_5)->words_3[2U] = ((&block_5)->words_3[2U]) | ((spread_bits_0(_S270, 8U)) << 4U);
        (&block_5)->words_3[3U] = ((&block_5)->words_3[3U]) | ((spread_bits_0(_S270, 12U)) << 4U);
        (&block_5)->words_3[4U] = ((&block_5)->words_3[4U]) | ((spread_bits_0(_S270, 16U)) << 4U);
        (&block_5)->words_3[5U] = ((&block_5)->words_3[5U]) | ((spread_bits_0(_S270, 20U)) << 4U);
        (&block_5)->words_3[6U] = ((&block_5)->words_3[6U]) | ((spread_bits_0(_S270, 24U)) << 4U);
        (&block_5)->words_3[7U] = ((&block_5)->words_3[7U]) | ((spread_bits_0(_S270, 28U)) << 4U);
    }
    if(has_offset_0)
    {
        thread Stored_0 _S271 = _S264;
        uint _S272 = Stored_word_0(&_S271, 0U);
        float _S273 = safe_half_0(_S272, kernelContext_9);
        (&block_5)->scale_0 = float2(_S273) ;
        thread Stored_0 _S274 = _S264;
        uint _S275 = Stored_word_0(&_S274, 0U);
        float _S276 = safe_half_0(_S275 >> 16U, kernelContext_9);
        (&block_5)->minimum_0 = float2(- _S276) ;
    }
    else
    {
        thread Stored_0 _S277 = _S264;
        float _S278 = Stored_scale_0(&_S277, 0U, kernelContext_9);
        (&block_5)->scale_0 = float2(_S278) ;
        centre_1(&block_5, uint(int(1) << (bits_6 - 1U)));
    }
    return block_5;
}

Block_0 bit_pairs_0(const Stored_0 thread* stored_2, uint at_4)
{
    float2 _S279 = float2(0.0) ;
    thread array<uint, int(8)> _S280;
    _S280[int(0)] = 0U;
    _S280[int(1)] = 0U;
    _S280[int(2)] = 0U;
    _S280[int(3)] = 0U;
    _S280[int(4)] = 0U;
    _S280[int(5)] = 0U;
    _S280[int(6)] = 0U;
    _S280[int(7)] = 0U;
    Block_0 _S281 = Block_x24init_0(&_S280, _S279, _S279);
    thread Block_0 block_6 = _S281;
    uint _S282 = Stored_word_0(stored_2, at_4);
    uint _S283 = Stored_word_0(stored_2, at_4 + 4U);
    (&block_6)->words_3[0U] = bits_of_bytes_0(_S282, 0U, 2U);
    (&block_6)->words_3[1U] = bits_of_bytes_0(_S282, 2U, 2U);
    (&block_6)->words_3[2U] = bits_of_bytes_0(_S282, 4U, 2U);
    (&block_6)->words_3[3U] = bits_of_bytes_0(_S282, 6U, 2U);
    (&block_6)->words_3[4U] = bits_of_bytes_0(_S283, 0U, 2U);
    (&block_6)->words_3[5U] = bits_of_bytes_0(_S283, 2U, 2U);
    (&block_6)->words_3[6U] = bits_of_bytes_0(_S283, 4U, 2U);
    (&block_6)->words_3[7U] = bits_of_bytes_0(_S283, 6U, 2U);
    return block_6;
}

Block_0 unpack_q2_0_0(const Stored_0 thread* stored_3, uint part_0, KernelContext_0 thread* kernelContext_10)
{
    Block_0 _S284 = bit_pairs_0(stored_3, 2U + 8U * part_0);
    thread Block_0 block_7 = _S284;
    float _S285 = Stored_scale_0(stored_3, 0U, kernelContext_10);
    (&block_7)->scale_0 = float2(_S285) ;
    centre_1(&block_7, 1U);
    return block_7;
}

Block_0 unpack_q2_k_0(const Stored_0 thread* stored_4, uint part_1, KernelContext_0 thread* kernelContext_11)
{
    uint _S286 = Stored_word_0(stored_4, 80U);
    uint _S287 = Stored_word_0(stored_4, part_1 / 2U * 4U);
    uint pair_0 = _S287 >> (part_1 % 2U * 16U);
    thread Block_0 block_8;
    float _S288 = safe_half_0(_S286, kernelContext_11);
    uint2 _S289 = uint2(15U) ;
    (&block_8)->scale_0 = float2(_S288)  * float2(uint2(pair_0, pair_0 >> 8U) & _S289);
    float _S290 = safe_half_0(_S286 >> 16U, kernelContext_11);
    (&block_8)->minimum_0 = float2(_S290)  * float2(uint2(pair_0 >> 4U, pair_0 >> 12U) & _S289);
    uint _S291 = Stored_word_0(stored_4, 16U + part_1 / 4U * 32U);
    uint _S292 = part_1 % 4U * 2U;
    (&block_8)->words_3[0U] = bits_of_bytes_0(_S291, _S292, 2U);
    uint _S293 = Stored_word_0(stored_4, 16U + part_1 / 4U * 32U + 4U);
    (&block_8)->words_3[1U] = bits_of_bytes_0(_S293, _S292, 2U);
    uint _S294 = Stored_word_0(stored_4, 16U + part_1 / 4U * 32U + 8U);
    (&block_8)->words_3[2U] = bits_of_bytes_0(_S294, _S292, 2U);
    uint _S295 = Stored_word_0(stored_4, 16U + part_1 / 4U * 32U + 12U);
    (&block_8)->words_3[3U] = bits_of_bytes_0(_S295, _S292, 2U);
    uint _S296 = Stored_word_0(stored_4, 16U + part_1 / 4U * 32U + 16U);
    (&block_8)->words_3[4U] = bits_of_bytes_0(_S296, _S292, 2U);
    uint _S297 = Stored_word_0(stored_4, 16U + part_1 / 4U * 32U + 20U);
    (&block_8)->words_3[5U] = bits_of_bytes_0(_S297, _S292, 2U);
    uint _S298 = Stored_word_0(stored_4, 16U + part_1 / 4U * 32U + 24U);
    (&block_8)->words_3[6U] = bits_of_bytes_0(_S298, _S292, 2U);
    uint _S299 = Stored_word_0(stored_4, 16U + part_1 / 4U * 32U + 28U);
    (&block_8)->words_3[7U] = bits_of_bytes_0(_S299, _S292, 2U);
    return block_8;
}

Block_0 unpack_q3_k_0(const Stored_0 thread* stored_5, uint part_2, KernelContext_0 thread* kernelContext_12)
{
    float2 _S300 = float2(0.0) ;
    thread array<uint, int(8)> _S301;
    _S301[int(0)] = 0U;
    _S301[int(1)] = 0U;
    _S301[int(2)] = 0U;
    _S301[int(3)] = 0U;
    _S301[int(4)] = 0U;
    _S301[int(5)] = 0U;
    _S301[int(6)] = 0U;
    _S301[int(7)] = 0U;
    Block_0 _S302 = Block_x24init_0(&_S301, _S300, _S300);
    thread Block_0 block_9 = _S302;
    uint _S303 = Stored_word_0(stored_5, 96U + part_2 / 2U % 2U * 4U);
    uint low_4 = bits_of_bytes_0(_S303, part_2 / 4U * 4U, 4U);
    uint _S304 = Stored_word_0(stored_5, 104U);
    uint pair_1 = (low_4 | ((bits_of_bytes_0(_S304, part_2 / 2U * 2U, 2U)) << 4U)) >> (part_2 % 2U * 16U);
    float _S305 = Stored_scale_0(stored_5, 108U, kernelContext_12);
    (&block_9)->scale_0 = float2(_S305)  * float2(int2(uint2(pair_1, pair_1 >> 8U) & (uint2(255U) )) - int2(int(32)) );
    uint _S306 = Stored_word_0(stored_5, 32U + part_2 / 4U * 32U);
    uint _S307 = part_2 % 4U * 2U;
    uint _S308 = bits_of_bytes_0(_S306, _S307, 2U);
    uint _S309 = Stored_word_0(stored_5, 0U);
    (&block_9)->words_3[0U] = _S308 | ((bits_of_bytes_0(_S309, part_2, 1U)) << 2U);
    uint _S310 = Stored_word_0(stored_5, 32U + part_2 / 4U * 32U + 4U);
    uint _S311 = bits_of_bytes_0(_S310, _S307, 2U);
    uint _S312 = Stored_word_0(stored_5, 4U);
    (&block_9)->words_3[1U] = _S311 | ((bits_of_bytes_0(_S312, part_2, 1U)) << 2U);
    uint _S313 = Stored_word_0(stored_5, 32U + part_2 / 4U * 32U + 8U);
    uint _S314 = bits_of_bytes_0(_S313, _S307, 2U);
    uint _S315 = Stored_word_0(stored_5, 8U);
    (&block_9)->words_3[2U] = _S314 | ((bits_of_bytes_0(_S315, part_2, 1U)) << 2U);
    uint _S316 = Stored_word_0(stored_5, 32U + part_2 / 4U * 32U + 12U);
    uint _S317 = bits_of_bytes_0(_S316, _S307, 2U);
    uint _S318 = Stored_word_0(stored_5, 12U);
    (&block_9)->words_3[3U] = _S317 | ((bits_of_bytes_0(_S318, part_2, 1U)) << 2U);
    uint _S319 = Stored_word_0(stored_5, 32U + part_2 / 4U * 32U + 16U);
    uint _S320 = bits_of_bytes_0(_S319, _S307, 2U);
    uint _S321 = Stored_word_0(stored_5, 16U);
    (&block_9)->words_3[4U] = _S320 | ((bits_of_bytes_0(_S321, part_2, 1U)) << 2U);
    uint _S322 = Stored_word_0(stored_5, 32U + part_2 / 4U * 32U + 20U);
    uint _S323 = bits_of_bytes_0(_S322, _S307, 2U);
    uint _S324 = Stored_word_0(stored_5, 20U);
    (&block_9)->words_3[5U] = _S323 | ((bits_of_bytes_0(_S324, part_2, 1U)) << 2U);
    uint _S325 = Stored_word_0(stored_5, 32U + part_2 / 4U * 32U + 24U);
    uint _S326 = bits_of_bytes_0(_S325, _S307, 2U);
    uint _S327 = Stored_word_0(stored_5, 24U);
    (&block_9)->words_3[6U] = _S326 | ((bits_of_bytes_0(_S327, part_2, 1U)) << 2U);
    uint _S328 = Stored_word_0(stored_5, 32U + part_2 / 4U * 32U + 28U);
    uint _S329 = bits_of_bytes_0(_S328, _S307, 2U);
    uint _S330 = Stored_word_0(stored_5, 28U);
    (&block_9)->words_3[7U] = _S329 | ((bits_of_bytes_0(_S330, part_2, 1U)) << 2U);
    centre_1(&block_9, 4U);
    return block_9;
}

uint byte_of_0(uint word_2, uint index_2)
{
    return (word_2 >> (8U * index_2)) & 255U;
}

Block_0 unpack_nibbles_k_0(const Stored_0 thread* row_4, uint index_3, uint bits_7, KernelContext_0 thread* kernelContext_13)
{
    uint size_1 = 16U + 32U * bits_7;
    uint part_3 = index_3 % 8U;
    Stored_0 _S331 = Stored_skip_0(row_4, index_3 / 8U * size_1);
    thread Stored_0 _S332 = _S331;
    uint _S333 = Stored_word_0(&_S332, 0U);
    thread Stored_0 _S334 = _S331;
    uint _S335 = Stored_word_0(&_S334, 12U);
    uint _S336 = part_3 % 4U;
    uint low_5 = byte_of_0(_S335, _S336);
    thread Stored_0 _S337 = _S331;
    uint _S338 = Stored_word_0(&_S337, 4U);
    uint _S339 = byte_of_0(_S338, _S336);
    thread Stored_0 _S340 = _S331;
    uint _S341 = Stored_word_0(&_S340, 8U);
    uint2 factors_3 = uint2(_S339, byte_of_0(_S341, _S336));
    uint2 factors_4;
    if(part_3 < 4U)
    {
        factors_4 = factors_3 & (uint2(63U) );
    }
    else
    {
        factors_4 = uint2(low_5 & 15U, low_5 >> 4U) | ((factors_3 >> (uint2(6U) )) << (uint2(4U) ));
    }
    thread Block_0 block_10;
    float _S342 = safe_half_0(_S333, kernelContext_13);
    (&block_10)->scale_0 = float2((_S342 * float(factors_4.x))) ;
    float _S343 = safe_half_0(_S333 >> 16U, kernelContext_13);
    (&block_10)->minimum_0 = float2((_S343 * float(factors_4.y))) ;
    uint _S344 = size_1 - 128U;
    uint _S345 = _S344 + part_3 / 2U * 32U;
    thread Stored_0 _S346 = _S331;
    uint _S347 = Stored_word_0(&_S346, _S345);
    uint _S348 = part_3 % 2U * 4U;
    (&block_10)->words_3[0U] = bits_of_bytes_0(_S347, _S348, 4U);
    bool _S349 = bits_7 == 5U;
    if(_S349)
    {
        thread Stored_0 _S350 = _S331;
        uint _S351 = Stored_word_0(&_S350, 16U);
        (&block_10)->words_3[0U] = ((&block_10)->words_3[0U]) | ((bits_of_bytes_0(_S351, part_3, 1U)) << 4U);
    }
    uint _S352 = _S344 + part_3 / 2U * 32U + 4U;
    thread Stored_0 _S353 = _S331;
    uint _S354 = Stored_word_0(&_S353, _S352);
    (&block_10)->words_3[1U] = bits_of_bytes_0(_S354, _S348, 4U);
    if(_S349)
    {
        thread Stored_0 _S355 = _S331;
        uint _S356 = Stored_word_0(&_S355, 20U);
        (&block_10)->words_3[1U] = ((&block_10)->words_3[1U]) | ((bits_of_bytes_0(_S356, part_3, 1U)) << 4U);
    }
    uint _S357 = _S344 + part_3 / 2U * 32U + 8U;
    thread Stored_0 _S358 = _S331;
    uint _S359 = Stored_word_0(&_S358, _S357);
    (&block_10)->words_3[2U] = bits_of_bytes_0(_S359, _S348, 4U);
    if(_S349)
    {
        thread Stored_0 _S360 = _S331;
        uint _S361 = Stored_word_0(&_S360, 24U);
        (&block_10)->words_3[2U] = ((&block_10)->words_3[2U]) | ((bits_of_bytes_0(_S361, part_3, 1U)) << 4U);
    }
    uint _S362 = _S344 + part_3 / 2U * 32U + 12U;
    thread Stored_0 _S363 = _S331;
    uint _S364 = Stored_word_0(&_S363, _S362);
    (&block_10)->words_3[3U] = bits_of_bytes_0(_S364, _S348, 4U);
    if(_S349)
    {
        thread Stored_0 _S365 = _S331;
        uint _S366 = Stored_word_0(&_S365, 28U);
        (&block_10)->words_3[3U] = ((&block_10)->words_3[3U]) | ((bits_of_bytes_0(_S366, part_3, 1U)) << 4U);
    }
    uint _S367 = _S344 + part_3 / 2U * 32U + 16U;
    thread Stored_0 _S368 = _S331;
    uint _S369 = Stored_word_0(&_S368, _S367);
    (&block_10)->words_3[4U] = bits_of_bytes_0(_S369, _S348, 4U);
    if(_S349)
    {
        thread Stored_0 _S370 = _S331;
        uint _S371 = Stored_word_0(&_S370, 32U);
        (&block_10)->words_3[4U] = ((&block_10)->words_3[4U]) | ((bits_of_bytes_0(_S371, part_3, 1U)) << 4U);
    }
    uint _S372 = _S344 + part_3 / 2U * 32U + 20U;
    thread Stored_0 _S373 = _S331;
    uint _S374 = Stored_word_0(&_S373, _S372);
    (&block_10)->words_3[5U] = bits_of_bytes_0(_S374, _S348, 4U);
    if(_S349)
    {
        thread Stored_0 _S375 = _S331;
        uint _S376 = Stored_word_0(&_S375, 36U);
        (&block_10)->words_3[5U] = ((&block_10)->words_3[5U]) | ((bits_of_bytes_0(_S376, part_3, 1U)) << 4U);
    }
    uint _S377 = _S344 + part_3 / 2U * 32U + 24U;
    thread Stored_0 _S378 = _S331;
    uint _S379 = Stored_word_0(&_S378, _S377);
    (&block_10)->words_3[6U] = bits_of_bytes_0(_S379, _S348, 4U);
    if(_S349)
    {
        thread Stored_0 _S380 = _S331;
        uint _S381 = Stored_word_0(&_S380, 40U);
        (&block_10)->words_3[6U] = ((&block_10)->words_3[6U]) | ((bits_of_bytes_0(_S381, part_3, 1U)) << 4U);
    }
    uint _S382 = _S344 + part_3 / 2U * 32U + 28U;
    thread Stored_0 _S383 = _S331;
    uint _S384 = Stored_word_0(&_S383, _S382);
    (&block_10)->words_3[7U] = bits_of_bytes_0(_S384, _S348, 4U);
    if(_S349)
    {
        thread Stored_0 _S385 = _S331;
        uint _S386 = Stored_word_0(&_S385, 44U);
        (&block_10)->words_3[7U] = ((&block_10)->words_3[7U]) | ((bits_of_bytes_0(_S386, part_3, 1U)) << 4U);
    }
    return block_10;
}

Block_0 unpack_q6_k_0(const Stored_0 thread* stored_6, uint part_4, KernelContext_0 thread* kernelContext_14)
{
    float2 _S387 = float2(0.0) ;
    thread array<uint, int(8)> _S388;
    _S388[int(0)] = 0U;
    _S388[int(1)] = 0U;
    _S388[int(2)] = 0U;
    _S388[int(3)] = 0U;
    _S388[int(4)] = 0U;
    _S388[int(5)] = 0U;
    _S388[int(6)] = 0U;
    _S388[int(7)] = 0U;
    Block_0 _S389 = Block_x24init_0(&_S388, _S387, _S387);
    thread Block_0 block_11 = _S389;
    uint _S390 = Stored_word_0(stored_6, 192U + part_4 / 2U * 4U);
    uint _S391 = part_4 % 2U;
    uint pair_2 = _S390 >> (_S391 * 16U);
    float _S392 = Stored_scale_0(stored_6, 208U, kernelContext_14);
    (&block_11)->scale_0 = float2(_S392)  * float2(int2(uint2(pair_2 << 24U, pair_2 << 16U)) >> (uint2(24U) ));
    uint _S393 = _S391 * 32U;
    uint _S394 = Stored_word_0(stored_6, part_4 / 4U * 64U + _S393);
    uint _S395 = Stored_word_0(stored_6, 128U + part_4 / 4U * 32U);
    uint _S396 = part_4 % 4U * 2U;
    (&block_11)->words_3[0U] = (bits_of_bytes_0(_S394, part_4 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S395, _S396, 2U)) << 4U);
    uint _S397 = Stored_word_0(stored_6, part_4 / 4U * 64U + _S393 + 4U);
    uint _S398 = Stored_word_0(stored_6, 128U + part_4 / 4U * 32U + 4U);
    (&block_11)->words_3[1U] = (bits_of_bytes_0(_S397, part_4 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S398, _S396, 2U)) << 4U);
    uint _S399 = Stored_word_0(stored_6, part_4 / 4U * 64U + _S393 + 8U);
    uint _S400 = Stored_word_0(stored_6, 128U + part_4 / 4U * 32U + 8U);
    (&block_11)->words_3[2U] = (bits_of_bytes_0(_S399, part_4 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S400, _S396, 2U)) << 4U);
    uint _S401 = Stored_word_0(stored_6, part_4 / 4U * 64U + _S393 + 12U);
    uint _S402 = Stored_word_0(stored_6, 128U + part_4 / 4U * 32U + 12U);
    (&block_11)->words_3[3U] = (bits_of_bytes_0(_S401, part_4 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S402, _S396, 2U)) << 4U);
    uint _S403 = Stored_word_0(stored_6, part_4 / 4U * 64U + _S393 + 16U);
    uint _S404 = Stored_word_0(stored_6, 128U + part_4 / 4U * 32U + 16U);
    (&block_11)->words_3[4U] = (bits_of_bytes_0(_S403, part_4 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S404, _S396, 2U)) << 4U);
    uint _S405 = Stored_word_0(stored_6, part_4 / 4U * 64U + _S393 + 20U);
    uint _S406 = Stored_word_0(stored_6, 128U + part_4 / 4U * 32U + 20U);
    (&block_11)->words_3[5U] = (bits_of_bytes_0(_S405, part_4 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S406, _S396, 2U)) << 4U);
    uint _S407 = Stored_word_0(stored_6, part_4 / 4U * 64U + _S393 + 24U);
    uint _S408 = Stored_word_0(stored_6, 128U + part_4 / 4U * 32U + 24U);
    (&block_11)->words_3[6U] = (bits_of_bytes_0(_S407, part_4 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S408, _S396, 2U)) << 4U);
    uint _S409 = Stored_word_0(stored_6, part_4 / 4U * 64U + _S393 + 28U);
    uint _S410 = Stored_word_0(stored_6, 128U + part_4 / 4U * 32U + 28U);
    (&block_11)->words_3[7U] = (bits_of_bytes_0(_S409, part_4 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S410, _S396, 2U)) << 4U);
    centre_1(&block_11, 32U);
    return block_11;
}

void look_up_levels_0(Block_0 thread* block_12, uint device* levels_0)
{
    uint code_0 = byte_of_0(block_12->words_3[0U], 0U);
    uint code_1 = byte_of_0(block_12->words_3[0U], 1U);
    uint code_2 = byte_of_0(block_12->words_3[0U], 2U);
    uint code_3 = byte_of_0(block_12->words_3[0U], 3U);
    block_12->words_3[0U] = (((0U | ((byte_of_0(*(levels_0 + code_0 / 4U), code_0 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_1 / 4U), code_1 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_2 / 4U), code_2 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_3 / 4U), code_3 % 4U)) << 24U);
    uint code_4 = byte_of_0(block_12->words_3[1U], 0U);
    uint code_5 = byte_of_0(block_12->words_3[1U], 1U);
    uint code_6 = byte_of_0(block_12->words_3[1U], 2U);
    uint code_7 = byte_of_0(block_12->words_3[1U], 3U);
    block_12->words_3[1U] = (((0U | ((byte_of_0(*(levels_0 + code_4 / 4U), code_4 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_5 / 4U), code_5 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_6 / 4U), code_6 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_7 / 4U), code_7 % 4U)) << 24U);
    uint code_8 = byte_of_0(block_12->words_3[2U], 0U);
    uint code_9 = byte_of_0(block_12->words_3[2U], 1U);
    uint code_10 = byte_of_0(block_12->words_3[2U], 2U);
    uint code_11 = byte_of_0(block_12->words_3[2U], 3U);
    block_12->words_3[2U] = (((0U | ((byte_of_0(*(levels_0 + code_8 / 4U), code_8 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_9 / 4U), code_9 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_10 / 4U), code_10 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_11 / 4U), code_11 % 4U)) << 24U);
    uint code_12 = byte_of_0(block_12->words_3[3U], 0U);
    uint code_13 = byte_of_0(block_12->words_3[3U], 1U);
    uint code_14 = byte_of_0(block_12->words_3[3U], 2U);
    uint code_15 = byte_of_0(block_12->words_3[3U], 3U);
    block_12->words_3[3U] = (((0U | ((byte_of_0(*(levels_0 + code_12 / 4U), code_12 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_13 / 4U), code_13 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_14 / 4U), code_14 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_15 / 4U), code_15 % 4U)) << 24U);
    uint code_16 = byte_of_0(block_12->words_3[4U], 0U);
    uint code_17 = byte_of_0(block_12->words_3[4U], 1U);
    uint code_18 = byte_of_0(block_12->words_3[4U], 2U);
    uint code_19 = byte_of_0(block_12->words_3[4U], 3U);
    block_12->words_3[4U] = (((0U | ((byte_of_0(*(levels_0 + code_16 / 4U), code_16 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_17 / 4U), code_17 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_18 / 4U), code_18 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_19 / 4U), code_19 % 4U)) << 24U);
    uint code_20 = byte_of_0(block_12->words_3[5U], 0U);
    uint code_21 = byte_of_0(block_12->words_3[5U], 1U);
    uint code_22 = byte_of_0(block_12->words_3[5U], 2U);
    uint code_23 = byte_of_0(block_12->words_3[5U], 3U);
    block_12->words_3[5U] = (((0U | ((byte_of_0(*(levels_0 + code_20 / 4U), code_20 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_21 / 4U), code_21 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_22 / 4U), code_22 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_23 / 4U), code_23 % 4U)) << 24U);
    uint code_24 = byte_of_0(block_12->words_3[6U], 0U);
    uint code_25 = byte_of_0(block_12->words_3[6U], 1U);
    uint code_26 = byte_of_0(block_12->words_3[6U], 2U);
    uint code_27 = byte_of_0(block_12->words_3[6U], 3U);
    block_12->words_3[6U] = (((0U | ((byte_of_0(*(levels_0 + code_24 / 4U), code_24 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_25 / 4U), code_25 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_26 / 4U), code_26 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_27 / 4U), code_27 % 4U)) << 24U);
    uint code_28 = byte_of_0(block_12->words_3[7U], 0U);
    uint code_29 = byte_of_0(block_12->words_3[7U], 1U);
    uint code_30 = byte_of_0(block_12->words_3[7U], 2U);
    uint code_31 = byte_of_0(block_12->words_3[7U], 3U);
    block_12->words_3[7U] = (((0U | ((byte_of_0(*(levels_0 + code_28 / 4U), code_28 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_29 / 4U), code_29 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_30 / 4U), code_30 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_31 / 4U), code_31 % 4U)) << 24U);
    return;
}

uint Stored_byte_0(const Stored_0 thread* this_4, uint at_5)
{
    uint _S411 = Bytes_word_0(&this_4->bytes_0, this_4->start_0 + at_5 * this_4->spread_0 + this_4->lane_0);
    return _S411 & 255U;
}

float power_scale_0(const Block_0 thread* block_13, uint bits_8, KernelContext_0 thread* kernelContext_15)
{
    bool _S412;
    if(((((((((0U | block_13->words_3[0U]) | block_13->words_3[1U]) | block_13->words_3[2U]) | block_13->words_3[3U]) | block_13->words_3[4U]) | block_13->words_3[5U]) | block_13->words_3[6U]) | block_13->words_3[7U]) != 0U)
    {
        _S412 = true;
    }
    else
    {
        _S412 = is_outside_0(bits_8, int(-127), int(128));
    }
    uint _S413;
    if(_S412)
    {
        _S413 = bits_8;
    }
    else
    {
        _S413 = 0U;
    }
    float _S414 = safe_float_0(_S413, kernelContext_15);
    return _S414;
}

Block_0 unpack_levels_0(const Stored_0 thread* row_5, uint index_4, uint type_3, uint device* levels_1, KernelContext_0 thread* kernelContext_16)
{
    uint part_5 = index_4 % 8U;
    bool is_superblock_0 = type_3 == 11U;
    int _S415;
    if(is_superblock_0)
    {
        _S415 = int(136);
    }
    else
    {
        if(type_3 == 12U)
        {
            _S415 = int(17);
        }
        else
        {
            _S415 = int(18);
        }
    }
    uint size_2 = uint(_S415);
    uint _S416;
    if(is_superblock_0)
    {
        _S416 = index_4 / 8U;
    }
    else
    {
        _S416 = index_4;
    }
    Stored_0 _S417 = Stored_skip_0(row_5, _S416 * size_2);
    thread Block_0 block_14;
    if(is_superblock_0)
    {
        _S416 = 8U + 16U * part_5;
    }
    else
    {
        _S416 = size_2 - 16U;
    }
    thread Stored_0 _S418 = _S417;
    Block_0 _S419 = split_nibbles_0(&_S418, _S416);
    block_14 = _S419;
    look_up_levels_0(&block_14, levels_1);
    if(is_superblock_0)
    {
        thread Stored_0 _S420 = _S417;
        uint _S421 = Stored_word_0(&_S420, 0U);
        uint _S422 = ((_S421 >> (16U + 2U * part_5)) & 3U) << 4U;
        thread Stored_0 _S423 = _S417;
        uint _S424 = Stored_word_0(&_S423, 4U);
        uint factor_0 = _S422 | ((_S424 >> (4U * part_5)) & 15U);
        float _S425 = safe_half_0(_S421, kernelContext_16);
        (&block_14)->scale_0 = float2((_S425 * float(int(factor_0) - int(32)))) ;
    }
    else
    {
        if(type_3 == 12U)
        {
            thread Stored_0 _S426 = _S417;
            uint _S427 = Stored_byte_0(&_S426, 0U);
            uint _S428 = (max(_S427, 2U) - 1U) << 23U;
            thread Block_0 _S429 = block_14;
            float _S430 = power_scale_0(&_S429, _S428, kernelContext_16);
            (&block_14)->scale_0 = float2(_S430) ;
        }
        else
        {
            thread Stored_0 _S431 = _S417;
            float _S432 = Stored_scale_0(&_S431, 0U, kernelContext_16);
            (&block_14)->scale_0 = float2(_S432) ;
        }
    }
    return block_14;
}

float halved_e4m3_0(uint code_32)
{
    uint _S433 = code_32 & 127U;
    float _S434;
    if(_S433 < 8U)
    {
        _S434 = float(_S433) * (as_type<float>((int(981467136))));
    }
    else
    {
        _S434 = (as_type<float>(((_S433 << 20U) + 998244352U)));
    }
    return _S434;
}

Block_0 paired_nibbles_0(const Stored_0 thread* stored_7)
{
    float2 _S435 = float2(0.0) ;
    thread array<uint, int(8)> _S436;
    _S436[int(0)] = 0U;
    _S436[int(1)] = 0U;
    _S436[int(2)] = 0U;
    _S436[int(3)] = 0U;
    _S436[int(4)] = 0U;
    _S436[int(5)] = 0U;
    _S436[int(6)] = 0U;
    _S436[int(7)] = 0U;
    Block_0 _S437 = Block_x24init_0(&_S436, _S435, _S435);
    thread Block_0 block_15 = _S437;
    uint _S438 = Stored_word_0(stored_7, 0U);
    (&block_15)->words_3[0U] = bits_of_bytes_0(_S438, 0U, 4U);
    (&block_15)->words_3[1U] = bits_of_bytes_0(_S438, 4U, 4U);
    uint _S439 = Stored_word_0(stored_7, 4U);
    (&block_15)->words_3[2U] = bits_of_bytes_0(_S439, 0U, 4U);
    (&block_15)->words_3[3U] = bits_of_bytes_0(_S439, 4U, 4U);
    uint _S440 = Stored_word_0(stored_7, 8U);
    (&block_15)->words_3[4U] = bits_of_bytes_0(_S440, 0U, 4U);
    (&block_15)->words_3[5U] = bits_of_bytes_0(_S440, 4U, 4U);
    uint _S441 = Stored_word_0(stored_7, 12U);
    (&block_15)->words_3[6U] = bits_of_bytes_0(_S441, 0U, 4U);
    (&block_15)->words_3[7U] = bits_of_bytes_0(_S441, 4U, 4U);
    return block_15;
}

Block_0 unpack_nvfp4_0(const ProductTask_0 thread* task_3, const Stored_0 thread* row_6, uint output_1, uint index_5)
{
    float2 _S442 = float2(0.0) ;
    thread array<uint, int(8)> _S443;
    _S443[int(0)] = 0U;
    _S443[int(1)] = 0U;
    _S443[int(2)] = 0U;
    _S443[int(3)] = 0U;
    _S443[int(4)] = 0U;
    _S443[int(5)] = 0U;
    _S443[int(6)] = 0U;
    _S443[int(7)] = 0U;
    Block_0 _S444 = Block_x24init_0(&_S443, _S442, _S442);
    thread Block_0 block_16 = _S444;
    if((task_3->type_2) == 24U)
    {
        Stored_0 _S445 = Stored_skip_0(row_6, index_5 / 2U * 36U);
        thread Stored_0 _S446 = _S445;
        uint _S447 = Stored_word_0(&_S446, 0U);
        uint _S448 = index_5 % 2U * 16U;
        uint _S449 = _S447 >> _S448;
        uint code_33 = byte_of_0(_S449, 0U);
        float _S450;
        if(code_33 == 127U)
        {
            _S450 = 0.0;
        }
        else
        {
            _S450 = halved_e4m3_0(code_33);
        }
        (&block_16)->scale_0.x = _S450;
        uint _S451 = 4U + _S448;
        thread Stored_0 _S452 = _S445;
        uint _S453 = Stored_word_0(&_S452, _S451);
        (&block_16)->words_3[0U] = bits_of_bytes_0(_S453, 0U, 4U);
        (&block_16)->words_3[2U] = bits_of_bytes_0(_S453, 4U, 4U);
        uint _S454 = _S451 + 4U;
        thread Stored_0 _S455 = _S445;
        uint _S456 = Stored_word_0(&_S455, _S454);
        (&block_16)->words_3[1U] = bits_of_bytes_0(_S456, 0U, 4U);
        (&block_16)->words_3[3U] = bits_of_bytes_0(_S456, 4U, 4U);
        uint code_34 = byte_of_0(_S449, 1U);
        if(code_34 == 127U)
        {
            _S450 = 0.0;
        }
        else
        {
            _S450 = halved_e4m3_0(code_34);
        }
        (&block_16)->scale_0.y = _S450;
        uint _S457 = _S451 + 8U;
        thread Stored_0 _S458 = _S445;
        uint _S459 = Stored_word_0(&_S458, _S457);
        (&block_16)->words_3[4U] = bits_of_bytes_0(_S459, 0U, 4U);
        (&block_16)->words_3[6U] = bits_of_bytes_0(_S459, 4U, 4U);
        uint _S460 = _S457 + 4U;
        thread Stored_0 _S461 = _S445;
        uint _S462 = Stored_word_0(&_S461, _S460);
        (&block_16)->words_3[5U] = bits_of_bytes_0(_S462, 0U, 4U);
        (&block_16)->words_3[7U] = bits_of_bytes_0(_S462, 4U, 4U);
    }
    else
    {
        Stored_0 _S463 = Stored_skip_0(row_6, 16U * index_5);
        thread Stored_0 _S464 = _S463;
        Block_0 _S465 = paired_nibbles_0(&_S464);
        block_16 = _S465;
        Bytes_0 _S466 = Bytes_x24init_0(task_3->scales_0);
        uint _S467 = output_1 * task_3->plane_row_bytes_0 + 2U * index_5;
        thread Bytes_0 _S468 = _S466;
        uint _S469 = Bytes_word_0(&_S468, _S467);
        uint code_35 = byte_of_0(_S469, 0U);
        (&block_16)->scale_0.x = (as_type<float>(((as_type<uint>((halved_e4m3_0(code_35)))) | ((code_35 >> 7U) << 31U))));
        uint code_36 = byte_of_0(_S469, 1U);
        (&block_16)->scale_0.y = (as_type<float>(((as_type<uint>((halved_e4m3_0(code_36)))) | ((code_36 >> 7U) << 31U))));
    }
    look_up_levels_0(&block_16, (uint device*)task_3->codebook_0);
    return block_16;
}

uint plane_bits_0(const ProductTask_0 thread* task_4, ulong plane_0, uint output_2, uint index_6, KernelContext_0 thread* kernelContext_17)
{
    uint _S470 = task_4->scale_type_0;
    bool _S471 = (task_4->scale_type_0) == 0U;
    int _S472;
    if(_S471)
    {
        _S472 = int(4);
    }
    else
    {
        if(_S470 == 3U)
        {
            _S472 = int(1);
        }
        else
        {
            _S472 = int(2);
        }
    }
    uint size_3 = uint(_S472);
    uint start_1 = (task_4->skipped_rows_0 + output_2) * ((task_4->plane_row_bytes_0) >> (task_4->group_row_shift_0));
    Bytes_0 _S473 = Bytes_x24init_0(plane_0);
    uint _S474 = index_6 / task_4->group_blocks_0;
    uint _S475 = start_1 + _S474 * size_3;
    thread Bytes_0 _S476 = _S473;
    uint _S477 = Bytes_word_0(&_S476, _S475);
    if(_S470 == 1U)
    {
        float _S478 = safe_half_0(_S477, kernelContext_17);
        return (as_type<uint>((_S478)));
    }
    uint _S479;
    if(_S471)
    {
        _S479 = _S477;
    }
    else
    {
        if(_S470 == 2U)
        {
            _S479 = _S477 << 16U;
        }
        else
        {
            _S479 = (_S477 & 255U) << 23U;
        }
    }
    return _S479;
}

Block_0 crossing_codes_0(const Stored_0 thread* stored_8, uint bits_9)
{
    float2 _S480 = float2(0.0) ;
    thread array<uint, int(8)> _S481;
    _S481[int(0)] = 0U;
    _S481[int(1)] = 0U;
    _S481[int(2)] = 0U;
    _S481[int(3)] = 0U;
    _S481[int(4)] = 0U;
    _S481[int(5)] = 0U;
    _S481[int(6)] = 0U;
    _S481[int(7)] = 0U;
    Block_0 _S482 = Block_x24init_0(&_S481, _S480, _S480);
    thread Block_0 block_17 = _S482;
    bool _S483 = bits_9 == 3U;
    uint step_0;
    if(_S483)
    {
        step_0 = 6U;
    }
    else
    {
        step_0 = bits_9;
    }
    uint _S484 = Stored_word_0(stored_8, 0U);
    uint four_0 = _S484 >> 0U;
    uint _S485 = 3U * step_0;
    uint four_1;
    if((_S485 + bits_9) > 32U)
    {
        uint _S486 = Stored_word_0(stored_8, 4U);
        four_1 = four_0 | (_S486 << 32U);
    }
    else
    {
        four_1 = four_0;
    }
    uint _S487 = (1U << bits_9) - 1U;
    (&block_17)->words_3[0U] = (((((&block_17)->words_3[0U]) | (((four_1 >> 0U) & _S487) << 0U)) | (((four_1 >> step_0) & _S487) << 8U)) | (((four_1 >> (2U * step_0)) & _S487) << 16U)) | (((four_1 >> _S485) & _S487) << 24U);
    uint first_2;
    if(_S483)
    {
        first_2 = 3U;
    }
    else
    {
        first_2 = 4U * bits_9;
    }
    if(_S483)
    {
        step_0 = 6U;
    }
    else
    {
        step_0 = bits_9;
    }
    uint shift_1 = first_2 % 32U;
    uint _S488 = Stored_word_0(stored_8, first_2 / 32U * 4U);
    uint four_2 = _S488 >> shift_1;
    uint _S489 = 3U * step_0;
    if((shift_1 + _S489 + bits_9) > 32U)
    {
        uint _S490 = Stored_word_0(stored_8, first_2 / 32U * 4U + 4U);
        four_1 = four_2 | (_S490 << (32U - shift_1));
    }
    else
    {
        four_1 = four_2;
    }
    (&block_17)->words_3[1U] = (((((&block_17)->words_3[1U]) | (((four_1 >> 0U) & _S487) << 0U)) | (((four_1 >> step_0) & _S487) << 8U)) | (((four_1 >> (2U * step_0)) & _S487) << 16U)) | (((four_1 >> _S489) & _S487) << 24U);
    if(_S483)
    {
        first_2 = 24U;
    }
    else
    {
        first_2 = 4U * bits_9 * 2U;
    }
    if(_S483)
    {
        step_0 = 6U;
    }
    else
    {
        step_0 = bits_9;
    }
    uint shift_2 = first_2 % 32U;
    uint _S491 = Stored_word_0(stored_8, first_2 / 32U * 4U);
    uint four_3 = _S491 >> shift_2;
    uint _S492 = 3U * step_0;
    if((shift_2 + _S492 + bits_9) > 32U)
    {
        uint _S493 = Stored_word_0(stored_8, first_2 / 32U * 4U + 4U);
        four_1 = four_3 | (_S493 << (32U - shift_2));
    }
    else
    {
        four_1 = four_3;
    }
    (&block_17)->words_3[2U] = (((((&block_17)->words_3[2U]) | (((four_1 >> 0U) & _S487) << 0U)) | (((four_1 >> step_0) & _S487) << 8U)) | (((four_1 >> (2U * step_0)) & _S487) << 16U)) | (((four_1 >> _S492) & _S487) << 24U);
    if(_S483)
    {
        first_2 = 27U;
    }
    else
    {
        first_2 = 4U * bits_9 * 3U;
    }
    if(_S483)
    {
        step_0 = 6U;
    }
    else
    {
        step_0 = bits_9;
    }
    uint shift_3 = first_2 % 32U;
    uint _S494 = Stored_word_0(stored_8, first_2 / 32U * 4U);
    uint four_4 = _S494 >> shift_3;
    uint _S495 = 3U * step_0;
    if((shift_3 + _S495 + bits_9) > 32U)
    {
        uint _S496 = Stored_word_0(stored_8, first_2 / 32U * 4U + 4U);
        four_1 = four_4 | (_S496 << (32U - shift_3));
    }
    else
    {
        four_1 = four_4;
    }
    (&block_17)->words_3[3U] = (((((&block_17)->words_3[3U]) | (((four_1 >> 0U) & _S487) << 0U)) | (((four_1 >> step_0) & _S487) << 8U)) | (((four_1 >> (2U * step_0)) & _S487) << 16U)) | (((four_1 >> _S495) & _S487) << 24U);
    if(_S483)
    {
        first_2 = 48U;
    }
    else
    {
        first_2 = 4U * bits_9 * 4U;
    }
    if(_S483)
    {
        step_0 = 6U;
    }
    else
    {
        step_0 = bits_9;
    }
    uint shift_4 = first_2 % 32U;
    uint _S497 = Stored_word_0(stored_8, first_2 / 32U * 4U);
    uint four_5 = _S497 >> shift_4;
    uint _S498 = 3U * step_0;
    if((shift_4 + _S498 + bits_9) > 32U)
    {
        uint _S499 = Stored_word_0(stored_8, first_2 / 32U * 4U + 4U);
        four_1 = four_5 | (_S499 << (32U - shift_4));
    }
    else
    {
        four_1 = four_5;
    }
    (&block_17)->words_3[4U] = (((((&block_17)->words_3[4U]) | (((four_1 >> 0U) & _S487) << 0U)) | (((four_1 >> step_0) & _S487) << 8U)) | (((four_1 >> (2U * step_0)) & _S487) << 16U)) | (((four_1 >> _S498) & _S487) << 24U);
    if(_S483)
    {
        first_2 = 51U;
    }
    else
    {
        first_2 = 4U * bits_9 * 5U;
    }
    if(_S483)
    {
        step_0 = 6U;
    }
    else
    {
        step_0 = bits_9;
    }
    uint shift_5 = first_2 % 32U;
    uint _S500 = Stored_word_0(stored_8, first_2 / 32U * 4U);
    uint four_6 = _S500 >> shift_5;
    uint _S501 = 3U * step_0;
    if((shift_5 + _S501 + bits_9) > 32U)
    {
        uint _S502 = Stored_word_0(stored_8, first_2 / 32U * 4U + 4U);
        four_1 = four_6 | (_S502 << (32U - shift_5));
    }
    else
    {
        four_1 = four_6;
    }
    (&block_17)->words_3[5U] = (((((&block_17)->words_3[5U]) | (((four_1 >> 0U) & _S487) << 0U)) | (((four_1 >> step_0) & _S487) << 8U)) | (((four_1 >> (2U * step_0)) & _S487) << 16U)) | (((four_1 >> _S501) & _S487) << 24U);
    if(_S483)
    {
        first_2 = 72U;
    }
    else
    {
        first_2 = 4U * bits_9 * 6U;
    }
    if(_S483)
    {
        step_0 = 6U;
    }
    else
    {
        step_0 = bits_9;
    }
    uint shift_6 = first_2 % 32U;
    uint _S503 = Stored_word_0(stored_8, first_2 / 32U * 4U);
    uint four_7 = _S503 >> shift_6;
    uint _S504 = 3U * step_0;
    if((shift_6 + _S504 + bits_9) > 32U)
    {
        uint _S505 = Stored_word_0(stored_8, first_2 / 32U * 4U + 4U);
        four_1 = four_7 | (_S505 << (32U - shift_6));
    }
    else
    {
        four_1 = four_7;
    }
    (&block_17)->words_3[6U] = (((((&block_17)->words_3[6U]) | (((four_1 >> 0U) & _S487) << 0U)) | (((four_1 >> step_0) & _S487) << 8U)) | (((four_1 >> (2U * step_0)) & _S487) << 16U)) | (((four_1 >> _S504) & _S487) << 24U);
    if(_S483)
    {
        first_2 = 75U;
    }
    else
    {
        first_2 = 4U * bits_9 * 7U;
    }
    if(_S483)
    {
        step_0 = 6U;
    }
    else
    {
        step_0 = bits_9;
    }
    uint shift_7 = first_2 % 32U;
    uint _S506 = Stored_word_0(stored_8, first_2 / 32U * 4U);
    uint four_8 = _S506 >> shift_7;
    uint _S507 = 3U * step_0;
    if((shift_7 + _S507 + bits_9) > 32U)
    {
        uint _S508 = Stored_word_0(stored_8, first_2 / 32U * 4U + 4U);
        four_1 = four_8 | (_S508 << (32U - shift_7));
    }
    else
    {
        four_1 = four_8;
    }
    (&block_17)->words_3[7U] = (((((&block_17)->words_3[7U]) | (((four_1 >> 0U) & _S487) << 0U)) | (((four_1 >> step_0) & _S487) << 8U)) | (((four_1 >> (2U * step_0)) & _S487) << 16U)) | (((four_1 >> _S507) & _S487) << 24U);
    return block_17;
}

uint zero_point_0(const ProductTask_0 thread* task_5, uint output_3, uint index_7, uint bits_10)
{
    ulong _S509 = task_5->offsets_0;
    if((task_5->offsets_0) == 0UL)
    {
        return 1U << (bits_10 - 1U);
    }
    uint row_7 = task_5->skipped_rows_0 + output_3;
    uint _S510 = task_5->group_blocks_0;
    uint groups_0 = (task_5->blocks_0 + task_5->group_blocks_0 - 1U) / task_5->group_blocks_0;
    uint _S511 = (row_7 >> (task_5->group_row_shift_0)) * groups_0;
    uint _S512 = index_7 / _S510;
    uint at_6 = _S511 + _S512;
    Bytes_0 _S513 = Bytes_x24init_0(_S509);
    uint _S514 = 4U * at_6;
    thread Bytes_0 _S515 = _S513;
    uint _S516 = Bytes_word_0(&_S515, _S514);
    return (_S516 >> ((row_7 * bits_10) & 31U)) & ((1U << bits_10) - 1U);
}

Block_0 unpack_planar_0(const ProductTask_0 thread* task_6, const Stored_0 thread* row_8, uint output_4, uint index_8, KernelContext_0 thread* kernelContext_18)
{
    uint _S517 = task_6->row_bytes_0 / task_6->blocks_0;
    uint bits_11 = _S517 / 4U;
    uint _S518 = plane_bits_0(task_6, task_6->scales_0, output_4, index_8, kernelContext_18);
    Stored_0 _S519 = Stored_skip_0(row_8, 4U * bits_11 * index_8);
    float2 _S520 = float2(0.0) ;
    thread array<uint, int(8)> _S521;
    _S521[int(0)] = 0U;
    _S521[int(1)] = 0U;
    _S521[int(2)] = 0U;
    _S521[int(3)] = 0U;
    _S521[int(4)] = 0U;
    _S521[int(5)] = 0U;
    _S521[int(6)] = 0U;
    _S521[int(7)] = 0U;
    Block_0 _S522 = Block_x24init_0(&_S521, _S520, _S520);
    thread Block_0 block_18 = _S522;
    bool _S523 = bits_11 == 8U;
    if(_S523)
    {
        thread Stored_0 _S524 = _S519;
        uint _S525 = Stored_word_0(&_S524, 0U);
        (&block_18)->words_3[0U] = _S525 ^ 2155905152U;
        thread Stored_0 _S526 = _S519;
        uint _S527 = Stored_word_0(&_S526, 4U);
        (&block_18)->words_3[1U] = _S527 ^ 2155905152U;
        thread Stored_0 _S528 = _S519;
        uint _S529 = Stored_word_0(&_S528, 8U);
        (&block_18)->words_3[2U] = _S529 ^ 2155905152U;
        thread Stored_0 _S530 = _S519;
        uint _S531 = Stored_word_0(&_S530, 12U);
        (&block_18)->words_3[3U] = _S531 ^ 2155905152U;
        thread Stored_0 _S532 = _S519;
        uint _S533 = Stored_word_0(&_S532, 16U);
        (&block_18)->words_3[4U] = _S533 ^ 2155905152U;
        thread Stored_0 _S534 = _S519;
        uint _S535 = Stored_word_0(&_S534, 20U);
        (&block_18)->words_3[5U] = _S535 ^ 2155905152U;
        thread Stored_0 _S536 = _S519;
        uint _S537 = Stored_word_0(&_S536, 24U);
        (&block_18)->words_3[6U] = _S537 ^ 2155905152U;
        thread Stored_0 _S538 = _S519;
        uint _S539 = Stored_word_0(&_S538, 28U);
        (&block_18)->words_3[7U] = _S539 ^ 2155905152U;
    }
    else
    {
        if(bits_11 == 4U)
        {
            thread Stored_0 _S540 = _S519;
            Block_0 _S541 = paired_nibbles_0(&_S540);
            block_18 = _S541;
        }
        else
        {
            if(bits_11 == 2U)
            {
                thread Stored_0 _S542 = _S519;
                Block_0 _S543 = bit_pairs_0(&_S542, 0U);
                block_18 = _S543;
            }
            else
            {
                thread Stored_0 _S544 = _S519;
                Block_0 _S545 = crossing_codes_0(&_S544, bits_11);
                block_18 = _S545;
            }
        }
    }
    if((task_6->type_2) == 22U)
    {
        look_up_levels_0(&block_18, (uint device*)task_6->codebook_0);
        thread Block_0 _S546 = block_18;
        float _S547 = power_scale_0(&_S546, _S518, kernelContext_18);
        (&block_18)->scale_0 = float2((_S547 * 0.5)) ;
        return block_18;
    }
    float _S548 = safe_float_0(_S518, kernelContext_18);
    ulong _S549 = task_6->offsets_0;
    bool _S550;
    if((task_6->offsets_0) != 0UL)
    {
        _S550 = (task_6->group_row_shift_0) == 0U;
    }
    else
    {
        _S550 = false;
    }
    float offset_0;
    if(_S550)
    {
        uint _S551 = plane_bits_0(task_6, _S549, output_4, index_8, kernelContext_18);
        float _S552 = safe_float_0(_S551, kernelContext_18);
        offset_0 = _S552;
    }
    else
    {
        uint _S553 = zero_point_0(task_6, output_4, index_8, bits_11);
        offset_0 = - (_S548 * float(_S553));
    }
    (&block_18)->scale_0 = float2(_S548) ;
    if(_S523)
    {
        offset_0 = - fma(_S548, 128.0, offset_0);
    }
    else
    {
        offset_0 = - offset_0;
    }
    (&block_18)->minimum_0 = float2(offset_0) ;
    return block_18;
}

uint4 paired_codes_0(uint first_3, uint second_0)
{
    uint4 pairs_0 = uint4(first_3, first_3 >> 16U, second_0, second_0 >> 16U);
    return (pairs_0 & (uint4(255U) )) | ((pairs_0 & (uint4(65280U) )) << (uint4(8U) ));
}

uint4 fields_of_0(uint word_3, uint count_2, uint stride_0)
{
    return ((uint4(word_3) ) >> (uint4(0U, 1U, 2U, 3U) * uint4(stride_0) )) & (uint4(((1U << count_2) - 1U)) );
}

uint complete_signs_0(uint4 sevens_0)
{
    uint4 signs_0 = sevens_0 | ((((uint4)popcount((sevens_0))) & (uint4(1U) )) << (uint4(7U) ));
    return (((signs_0.x) | ((signs_0.y) << 8U)) | ((signs_0.z) << 16U)) | ((signs_0.w) << 24U);
}

uint4 bytes_of_0(uint word_4)
{
    return uint4(word_4, word_4 >> 8U, word_4 >> 16U, word_4 >> 24U) & (uint4(255U) );
}

struct Picks_0
{
    uint4 codes_0;
    uint bits_12;
    float scale_2;
    uint2 factors_5;
};

Picks_0 read_picks_0(const Stored_0 thread* row_9, uint index_9, uint type_4, KernelContext_0 thread* kernelContext_19)
{
    uint superblock_0 = index_9 / 8U;
    uint part_6 = index_9 % 8U;
    uint word_at_0 = part_6 / 4U * 4U;
    uint byte_shift_0 = part_6 % 4U * 8U;
    thread Picks_0 picks_0;
    switch(type_4)
    {
    case 13U:
        {
            Stored_0 _S554 = Stored_skip_0(row_9, superblock_0 * 98U);
            uint _S555 = 66U + 4U * part_6;
            thread Stored_0 _S556 = _S554;
            uint _S557 = Stored_word_0(&_S556, _S555);
            uint _S558 = 8U * part_6;
            uint _S559 = 2U + _S558;
            thread Stored_0 _S560 = _S554;
            uint _S561 = Stored_word_0(&_S560, _S559);
            uint _S562 = 6U + _S558;
            thread Stored_0 _S563 = _S554;
            uint _S564 = Stored_word_0(&_S563, _S562);
            (&picks_0)->codes_0 = paired_codes_0(_S561, _S564);
            (&picks_0)->bits_12 = complete_signs_0(fields_of_0(_S557, 7U, 7U));
            thread Stored_0 _S565 = _S554;
            float _S566 = Stored_scale_0(&_S565, 0U, kernelContext_19);
            (&picks_0)->scale_2 = _S566 * 0.25;
            (&picks_0)->factors_5 = uint2((_S557 >> 28U)) ;
            return picks_0;
        }
    case 14U:
        {
            Stored_0 _S567 = Stored_skip_0(row_9, superblock_0 * 110U);
            uint _S568 = 66U + word_at_0;
            thread Stored_0 _S569 = _S567;
            uint _S570 = Stored_word_0(&_S569, _S568);
            uint high_3 = _S570 >> byte_shift_0;
            uint _S571 = 8U * part_6;
            uint _S572 = 2U + _S571;
            thread Stored_0 _S573 = _S567;
            uint _S574 = Stored_word_0(&_S573, _S572);
            uint _S575 = 6U + _S571;
            thread Stored_0 _S576 = _S567;
            uint _S577 = Stored_word_0(&_S576, _S575);
            (&picks_0)->codes_0 = ((paired_codes_0(_S574, _S577)) | ((fields_of_0(high_3, 1U, 2U)) << (uint4(8U) ))) | ((fields_of_0(high_3 >> 1U, 1U, 2U)) << (uint4(24U) ));
            uint _S578 = 4U * part_6;
            uint _S579 = 74U + _S578;
            thread Stored_0 _S580 = _S567;
            uint _S581 = Stored_word_0(&_S580, _S579);
            (&picks_0)->bits_12 = _S581;
            thread Stored_0 _S582 = _S567;
            float _S583 = Stored_scale_0(&_S582, 0U, kernelContext_19);
            (&picks_0)->scale_2 = _S583;
            thread Stored_0 _S584 = _S567;
            uint _S585 = Stored_word_0(&_S584, 106U);
            (&picks_0)->factors_5 = uint2(((_S585 >> _S578) & 15U)) ;
            return picks_0;
        }
    case 17U:
        {
            Stored_0 _S586 = Stored_skip_0(row_9, superblock_0 * 82U);
            uint _S587 = 66U + word_at_0;
            thread Stored_0 _S588 = _S586;
            uint _S589 = Stored_word_0(&_S588, _S587);
            uint high_4 = _S589 >> byte_shift_0;
            uint _S590 = 4U * part_6;
            uint _S591 = 2U + _S590;
            thread Stored_0 _S592 = _S586;
            uint _S593 = Stored_word_0(&_S592, _S591);
            (&picks_0)->codes_0 = (bytes_of_0(_S593)) | ((fields_of_0(high_4, 2U, 2U)) << (uint4(8U) ));
            uint _S594 = 34U + _S590;
            thread Stored_0 _S595 = _S586;
            uint _S596 = Stored_word_0(&_S595, _S594);
            (&picks_0)->bits_12 = _S596;
            thread Stored_0 _S597 = _S586;
            float _S598 = Stored_scale_0(&_S597, 0U, kernelContext_19);
            (&picks_0)->scale_2 = _S598 * 0.125;
            uint _S599 = 74U + word_at_0;
            thread Stored_0 _S600 = _S586;
            uint _S601 = Stored_word_0(&_S600, _S599);
            (&picks_0)->factors_5 = fields_of_0(_S601 >> byte_shift_0, 4U, 4U).xy;
            return picks_0;
        }
    case 16U:
        {
            Stored_0 _S602 = Stored_skip_0(row_9, superblock_0 * 74U);
            uint _S603 = 8U * part_6;
            uint _S604 = 2U + _S603;
            thread Stored_0 _S605 = _S602;
            uint _S606 = Stored_word_0(&_S605, _S604);
            uint _S607 = 6U + _S603;
            thread Stored_0 _S608 = _S602;
            uint _S609 = Stored_word_0(&_S608, _S607);
            uint4 halves_0 = uint4(_S606, _S606 >> 16U, _S609, _S609 >> 16U);
            (&picks_0)->codes_0 = halves_0 & (uint4(511U) );
            (&picks_0)->bits_12 = complete_signs_0((halves_0 >> (uint4(9U) )) & (uint4(127U) ));
            thread Stored_0 _S610 = _S602;
            float _S611 = Stored_scale_0(&_S610, 0U, kernelContext_19);
            (&picks_0)->scale_2 = _S611 * 0.125;
            uint _S612 = 66U + word_at_0;
            thread Stored_0 _S613 = _S602;
            uint _S614 = Stored_word_0(&_S613, _S612);
            (&picks_0)->factors_5 = fields_of_0(_S614 >> byte_shift_0, 4U, 4U).xy;
            return picks_0;
        }
    case 15U:
        {
            Stored_0 _S615 = Stored_skip_0(row_9, superblock_0 * 66U);
            uint _S616 = 8U * part_6;
            uint _S617 = 6U + _S616;
            thread Stored_0 _S618 = _S615;
            uint _S619 = Stored_word_0(&_S618, _S617);
            uint _S620 = 2U + _S616;
            thread Stored_0 _S621 = _S615;
            uint _S622 = Stored_word_0(&_S621, _S620);
            (&picks_0)->codes_0 = bytes_of_0(_S622);
            (&picks_0)->bits_12 = complete_signs_0(fields_of_0(_S619, 7U, 7U));
            thread Stored_0 _S623 = _S615;
            float _S624 = Stored_scale_0(&_S623, 0U, kernelContext_19);
            (&picks_0)->scale_2 = _S624 * 0.125;
            (&picks_0)->factors_5 = uint2((_S619 >> 28U)) ;
            return picks_0;
        }
    case 19U:
        {
            Stored_0 _S625 = Stored_skip_0(row_9, superblock_0 * 56U);
            uint _S626 = 32U + part_6 / 2U * 4U;
            thread Stored_0 _S627 = _S625;
            uint _S628 = Stored_word_0(&_S627, _S626);
            uint _S629 = part_6 % 2U;
            uint high_5 = _S628 >> (_S629 * 16U);
            thread Stored_0 _S630 = _S625;
            uint _S631 = Stored_word_0(&_S630, 48U);
            uint _S632 = (_S631 >> 12U) & 983055U;
            thread Stored_0 _S633 = _S625;
            uint _S634 = Stored_word_0(&_S633, 52U);
            uint nibbles_0 = _S632 | ((_S634 >> 4U) & 251662080U);
            uint4 shifts_0 = fields_of_0(high_5 >> 3U, 1U, 4U) * uint4(255U) ;
            uint _S635 = 48U + word_at_0;
            thread Stored_0 _S636 = _S625;
            uint _S637 = Stored_word_0(&_S636, _S635);
            uint factors_6 = _S637 >> (part_6 / 2U % 2U * 16U + _S629 * 6U);
            uint _S638 = 4U * part_6;
            thread Stored_0 _S639 = _S625;
            uint _S640 = Stored_word_0(&_S639, _S638);
            (&picks_0)->codes_0 = (bytes_of_0(_S640)) | ((fields_of_0(high_5, 3U, 4U)) << (uint4(8U) ));
            (&picks_0)->bits_12 = (((shifts_0.x) | ((shifts_0.y) << 8U)) | ((shifts_0.z) << 16U)) | ((shifts_0.w) << 24U);
            float _S641 = safe_half_0(nibbles_0 | (nibbles_0 >> 12U), kernelContext_19);
            (&picks_0)->scale_2 = _S641 * 0.125;
            (&picks_0)->factors_5 = fields_of_0(factors_6, 3U, 3U).xy;
            return picks_0;
        }
    default:
        {
            Stored_0 _S642 = Stored_skip_0(row_9, superblock_0 * 50U);
            uint _S643 = 34U + part_6 / 2U * 4U;
            thread Stored_0 _S644 = _S642;
            uint _S645 = Stored_word_0(&_S644, _S643);
            uint high_6 = _S645 >> (part_6 % 2U * 16U);
            uint _S646 = 2U + 4U * part_6;
            thread Stored_0 _S647 = _S642;
            uint _S648 = Stored_word_0(&_S647, _S646);
            (&picks_0)->codes_0 = (bytes_of_0(_S648)) | ((fields_of_0(high_6, 3U, 3U)) << (uint4(8U) ));
            (&picks_0)->bits_12 = 0U - ((high_6 >> 15U) & 1U);
            thread Stored_0 _S649 = _S642;
            float _S650 = Stored_scale_0(&_S649, 0U, kernelContext_19);
            (&picks_0)->scale_2 = _S650 * 0.125;
            (&picks_0)->factors_5 = uint2(((high_6 >> 12U) & 7U)) ;
            return picks_0;
        }
    }
}

Block_0 unpack_grid_0(const Stored_0 thread* row_10, uint index_10, uint type_5, uint device* grid_0, KernelContext_0 thread* kernelContext_20)
{
    Picks_0 _S651 = read_picks_0(row_10, index_10, type_5, kernelContext_20);
    bool _S652;
    if(type_5 == 13U)
    {
        _S652 = true;
    }
    else
    {
        _S652 = type_5 == 14U;
    }
    bool _S653;
    if(type_5 == 18U)
    {
        _S653 = true;
    }
    else
    {
        _S653 = type_5 == 19U;
    }
    float2 _S654 = float2(0.0) ;
    thread array<uint, int(8)> _S655;
    _S655[int(0)] = 0U;
    _S655[int(1)] = 0U;
    _S655[int(2)] = 0U;
    _S655[int(3)] = 0U;
    _S655[int(4)] = 0U;
    _S655[int(5)] = 0U;
    _S655[int(6)] = 0U;
    _S655[int(7)] = 0U;
    Block_0 _S656 = Block_x24init_0(&_S655, _S654, _S654);
    thread Block_0 block_19 = _S656;
    (&block_19)->scale_0 = float2(_S651.scale_2)  * float2(uint2(2U)  * _S651.factors_5 + uint2(1U) );
    uint bits_13 = spread_bits_0(_S651.bits_12, 0U);
    uint _S657;
    if(_S652)
    {
        _S657 = ((_S651.codes_0[0U]) >> 0U) & 65535U;
    }
    else
    {
        _S657 = 2U * _S651.codes_0[0U];
    }
    uint levels_2 = *(grid_0 + _S657);
    if(_S653)
    {
        (&block_19)->words_3[0U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_2, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_13 ^ 16843009U), 9U);
    }
    else
    {
        (&block_19)->words_3[0U] = (levels_2 ^ (bits_13 * 255U)) + bits_13;
    }
    uint bits_14 = spread_bits_0(_S651.bits_12, 4U);
    if(_S652)
    {
        _S657 = ((_S651.codes_0[0U]) >> 16U) & 65535U;
    }
    else
    {
        _S657 = 2U * _S651.codes_0[0U] + 1U;
    }
    uint levels_3 = *(grid_0 + _S657);
    if(_S653)
    {
        (&block_19)->words_3[1U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_3, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_14 ^ 16843009U), 9U);
    }
    else
    {
        (&block_19)->words_3[1U] = (levels_3 ^ (bits_14 * 255U)) + bits_14;
    }
    uint bits_15 = spread_bits_0(_S651.bits_12, 8U);
    if(_S652)
    {
        _S657 = ((_S651.codes_0[1U]) >> 0U) & 65535U;
    }
    else
    {
        _S657 = 2U * _S651.codes_0[1U];
    }
    uint levels_4 = *(grid_0 + _S657);
    if(_S653)
    {
        (&block_19)->words_3[2U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_4, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_15 ^ 16843009U), 9U);
    }
    else
    {
        (&block_19)->words_3[2U] = (levels_4 ^ (bits_15 * 255U)) + bits_15;
    }
    uint bits_16 = spread_bits_0(_S651.bits_12, 12U);
    if(_S652)
    {
        _S657 = ((_S651.codes_0[1U]) >> 16U) & 65535U;
    }
    else
    {
        _S657 = 2U * _S651.codes_0[1U] + 1U;
    }
    uint levels_5 = *(grid_0 + _S657);
    if(_S653)
    {
        (&block_19)->words_3[3U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_5, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_16 ^ 16843009U), 9U);
    }
    else
    {
        (&block_19)->words_3[3U] = (levels_5 ^ (bits_16 * 255U)) + bits_16;
    }
    uint bits_17 = spread_bits_0(_S651.bits_12, 16U);
    if(_S652)
    {
        _S657 = ((_S651.codes_0[2U]) >> 0U) & 65535U;
    }
    else
    {
        _S657 = 2U * _S651.codes_0[2U];
    }
    uint levels_6 = *(grid_0 + _S657);
    if(_S653)
    {
        (&block_19)->words_3[4U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_6, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_17 ^ 16843009U), 9U);
    }
    else
    {
        (&block_19)->words_3[4U] = (levels_6 ^ (bits_17 * 255U)) + bits_17;
    }
    uint bits_18 = spread_bits_0(_S651.bits_12, 20U);
    if(_S652)
    {
        _S657 = ((_S651.codes_0[2U]) >> 16U) & 65535U;
    }
    else
    {
        _S657 = 2U * _S651.codes_0[2U] + 1U;
    }
    uint levels_7 = *(grid_0 + _S657);
    if(_S653)
    {
        (&block_19)->words_3[5U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_7, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_18 ^ 16843009U), 9U);
    }
    else
    {
        (&block_19)->words_3[5U] = (levels_7 ^ (bits_18 * 255U)) + bits_18;
    }
    uint bits_19 = spread_bits_0(_S651.bits_12, 24U);
    if(_S652)
    {
        _S657 = ((_S651.codes_0[3U]) >> 0U) & 65535U;
    }
    else
    {
        _S657 = 2U * _S651.codes_0[3U];
    }
    uint levels_8 = *(grid_0 + _S657);
    if(_S653)
    {
        (&block_19)->words_3[6U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_8, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_19 ^ 16843009U), 9U);
    }
    else
    {
        (&block_19)->words_3[6U] = (levels_8 ^ (bits_19 * 255U)) + bits_19;
    }
    uint bits_20 = spread_bits_0(_S651.bits_12, 28U);
    if(_S652)
    {
        _S657 = ((_S651.codes_0[3U]) >> 16U) & 65535U;
    }
    else
    {
        _S657 = 2U * _S651.codes_0[3U] + 1U;
    }
    uint levels_9 = *(grid_0 + _S657);
    if(_S653)
    {
        (&block_19)->words_3[7U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_9, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_20 ^ 16843009U), 9U);
    }
    else
    {
        (&block_19)->words_3[7U] = (levels_9 ^ (bits_20 * 255U)) + bits_20;
    }
    return block_19;
}

Block_0 unpack_0(const ProductTask_0 thread* task_7, uint output_5, uint index_11, KernelContext_0 thread* kernelContext_21)
{
    Stored_0 _S658 = Stored_x24init_0(task_7, output_5);
    uint _S659 = task_7->type_2;
    switch(task_7->type_2)
    {
    case 0U:
        {
            uint _S660 = index_11 * 34U;
            thread Stored_0 _S661 = _S658;
            Stored_0 _S662 = Stored_skip_0(&_S661, _S660);
            thread Stored_0 _S663 = _S662;
            Block_0 _S664 = unpack_q8_0_0(&_S663, kernelContext_21);
            return _S664;
        }
    case 1U:
    case 2U:
        {
            bool _S665 = _S659 == 2U;
            thread Stored_0 _S666 = _S658;
            Block_0 _S667 = unpack_nibbles_0(&_S666, index_11, 4U, _S665, kernelContext_21);
            return _S667;
        }
    case 3U:
    case 4U:
        {
            bool _S668 = _S659 == 4U;
            thread Stored_0 _S669 = _S658;
            Block_0 _S670 = unpack_nibbles_0(&_S669, index_11, 5U, _S668, kernelContext_21);
            return _S670;
        }
    case 23U:
        {
            uint _S671 = index_11 / 2U * 18U;
            thread Stored_0 _S672 = _S658;
            Stored_0 _S673 = Stored_skip_0(&_S672, _S671);
            uint _S674 = index_11 % 2U;
            thread Stored_0 _S675 = _S673;
            Block_0 _S676 = unpack_q2_0_0(&_S675, _S674, kernelContext_21);
            return _S676;
        }
    case 5U:
        {
            uint _S677 = index_11 / 8U * 84U;
            thread Stored_0 _S678 = _S658;
            Stored_0 _S679 = Stored_skip_0(&_S678, _S677);
            uint _S680 = index_11 % 8U;
            thread Stored_0 _S681 = _S679;
            Block_0 _S682 = unpack_q2_k_0(&_S681, _S680, kernelContext_21);
            return _S682;
        }
    case 6U:
        {
            uint _S683 = index_11 / 8U * 110U;
            thread Stored_0 _S684 = _S658;
            Stored_0 _S685 = Stored_skip_0(&_S684, _S683);
            uint _S686 = index_11 % 8U;
            thread Stored_0 _S687 = _S685;
            Block_0 _S688 = unpack_q3_k_0(&_S687, _S686, kernelContext_21);
            return _S688;
        }
    case 7U:
    case 8U:
        {
            int _S689;
            if(_S659 == 7U)
            {
                _S689 = int(4);
            }
            else
            {
                _S689 = int(5);
            }
            uint _S690 = uint(_S689);
            thread Stored_0 _S691 = _S658;
            Block_0 _S692 = unpack_nibbles_k_0(&_S691, index_11, _S690, kernelContext_21);
            return _S692;
        }
    case 9U:
        {
            uint _S693 = index_11 / 8U * 210U;
            thread Stored_0 _S694 = _S658;
            Stored_0 _S695 = Stored_skip_0(&_S694, _S693);
            uint _S696 = index_11 % 8U;
            thread Stored_0 _S697 = _S695;
            Block_0 _S698 = unpack_q6_k_0(&_S697, _S696, kernelContext_21);
            return _S698;
        }
    case 10U:
    case 11U:
    case 12U:
        {
            uint device* _S699 = (uint device*)task_7->codebook_0;
            thread Stored_0 _S700 = _S658;
            Block_0 _S701 = unpack_levels_0(&_S700, index_11, _S659, _S699, kernelContext_21);
            return _S701;
        }
    case 24U:
    case 25U:
        {
            thread Stored_0 _S702 = _S658;
            Block_0 _S703 = unpack_nvfp4_0(task_7, &_S702, output_5, index_11);
            return _S703;
        }
    case 26U:
    case 27U:
    case 20U:
    case 28U:
    case 29U:
    case 21U:
    case 22U:
        {
            thread Stored_0 _S704 = _S658;
            Block_0 _S705 = unpack_planar_0(task_7, &_S704, output_5, index_11, kernelContext_21);
            return _S705;
        }
    default:
        {
            uint device* _S706 = (uint device*)task_7->codebook_0;
            thread Stored_0 _S707 = _S658;
            Block_0 _S708 = unpack_grid_0(&_S707, index_11, _S659, _S706, kernelContext_21);
            return _S708;
        }
    }
}

float4 piece_of_0(const array<uint, int(8)> thread* words_5, uint i_0)
{
    return float4(int4((uint4((*words_5)[i_0]) ) << uint4(24U, 16U, 8U, 0U)) >> (uint4(24U) ));
}

void run_product_0(const ProductTask_0 thread* task_8, uint thread_1, KernelContext_0 thread* kernelContext_22)
{
    bool _S709;
    uint row_11 = thread_1 / 16U * 4U;
    uint place_2 = thread_1 % 16U;
    uint own_0 = thread_1 % 64U;
    uint _S710 = thread_1 / 64U;
    uint _S711 = task_8->outputs_0;
    uint _S712 = min(own_0 % 16U * 4U + own_0 / 16U, task_8->outputs_0 - 1U);
    uint _S713 = task_8->rows_0;
    bool _S714;
    if(row_11 < (task_8->rows_0))
    {
        _S714 = (4U * place_2) < _S711;
    }
    else
    {
        _S714 = false;
    }
    bool _S715 = has_two_groups_0(task_8->type_2);
    float4 _S716 = float4(0.0) ;
    thread array<float4, int(4)> sums_2;
    sums_2[int(0)] = _S716;
    sums_2[int(1)] = _S716;
    sums_2[int(2)] = _S716;
    sums_2[int(3)] = _S716;
    uint _S717 = part_bits_0(task_8->type_2);
    uint _S718 = (task_8->blocks_0) << _S717;
    uint first_4 = 0U;
    for(;;)
    {
        if(first_4 < _S718)
        {
        }
        else
        {
            break;
        }
        uint _S719 = min(4U, _S718 - first_4);
        uint index_12 = first_4 + min(_S710, _S719 - 1U);
        Input_0 _S720 = load_input_0(task_8, min(own_0, _S713 - 1U), index_12, kernelContext_22);
        Block_0 _S721 = unpack_0(task_8, _S712, index_12 >> _S717, kernelContext_22);
        uint start_2 = 0U;
        for(;;)
        {
            if(start_2 < _S719)
            {
            }
            else
            {
                break;
            }
            threadgroup_barrier(mem_flags::mem_threadgroup);
            uint block_20 = _S710 - start_2;
            if(block_20 < 1U)
            {
                uint _S722 = block_20 * 8U;
                uint _S723 = _S722 * 64U + own_0;
                thread array<uint, int(8)> _S724 = _S721.words_3;
                float4 _S725 = piece_of_0(&_S724, 0U);
                (*kernelContext_22->weight_pieces_0)[_S723] = _S725;
                thread array<uint, int(8)> _S726 = _S720.words_0;
                float4 _S727 = piece_of_0(&_S726, 0U);
                (*kernelContext_22->input_pieces_0)[_S723] = _S727;
                uint _S728 = (_S722 + 1U) * 64U + own_0;
                thread array<uint, int(8)> _S729 = _S721.words_3;
                float4 _S730 = piece_of_0(&_S729, 1U);
                (*kernelContext_22->weight_pieces_0)[_S728] = _S730;
                thread array<uint, int(8)> _S731 = _S720.words_0;
                float4 _S732 = piece_of_0(&_S731, 1U);
                (*kernelContext_22->input_pieces_0)[_S728] = _S732;
                uint _S733 = (_S722 + 2U) * 64U + own_0;
                thread array<uint, int(8)> _S734 = _S721.words_3;
                float4 _S735 = piece_of_0(&_S734, 2U);
                (*kernelContext_22->weight_pieces_0)[_S733] = _S735;
                thread array<uint, int(8)> _S736 = _S720.words_0;
                float4 _S737 = piece_of_0(&_S736, 2U);
                (*kernelContext_22->input_pieces_0)[_S733] = _S737;
                uint _S738 = (_S722 + 3U) * 64U + own_0;
                thread array<uint, int(8)> _S739 = _S721.words_3;
                float4 _S740 = piece_of_0(&_S739, 3U);
                (*kernelContext_22->weight_pieces_0)[_S738] = _S740;
                thread array<uint, int(8)> _S741 = _S720.words_0;
                float4 _S742 = piece_of_0(&_S741, 3U);
                (*kernelContext_22->input_pieces_0)[_S738] = _S742;
                uint _S743 = (_S722 + 4U) * 64U + own_0;
                thread array<uint, int(8)> _S744 = _S721.words_3;
                float4 _S745 = piece_of_0(&_S744, 4U);
                (*kernelContext_22->weight_pieces_0)[_S743] = _S745;
                thread array<uint, int(8)> _S746 = _S720.words_0;
                float4 _S747 = piece_of_0(&_S746, 4U);
                (*kernelContext_22->input_pieces_0)[_S743] = _S747;
                uint _S748 = (_S722 + 5U) * 64U + own_0;
                thread array<uint, int(8)> _S749 = _S721.words_3;
                float4 _S750 = piece_of_0(&_S749, 5U);
                (*kernelContext_22->weight_pieces_0)[_S748] = _S750;
                thread array<uint, int(8)> _S751 = _S720.words_0;
                float4 _S752 = piece_of_0(&_S751, 5U);
                (*kernelContext_22->input_pieces_0)[_S748] = _S752;
                uint _S753 = (_S722 + 6U) * 64U + own_0;
                thread array<uint, int(8)> _S754 = _S721.words_3;
                float4 _S755 = piece_of_0(&_S754, 6U);
                (*kernelContext_22->weight_pieces_0)[_S753] = _S755;
                thread array<uint, int(8)> _S756 = _S720.words_0;
                float4 _S757 = piece_of_0(&_S756, 6U);
                (*kernelContext_22->input_pieces_0)[_S753] = _S757;
                uint _S758 = (_S722 + 7U) * 64U + own_0;
                thread array<uint, int(8)> _S759 = _S721.words_3;
                float4 _S760 = piece_of_0(&_S759, 7U);
                (*kernelContext_22->weight_pieces_0)[_S758] = _S760;
                thread array<uint, int(8)> _S761 = _S720.words_0;
                float4 _S762 = piece_of_0(&_S761, 7U);
                (*kernelContext_22->input_pieces_0)[_S758] = _S762;
                uint _S763 = block_20 * 64U + own_0;
                (*kernelContext_22->weight_factors_0)[_S763] = float4(_S721.scale_0, _S721.minimum_0);
                (*kernelContext_22->input_factors_0)[_S763] = _S720.factors_0;
            }
            threadgroup_barrier(mem_flags::mem_threadgroup);
            uint i_1 = 0U;
            for(;;)
            {
                bool _S764;
                if(_S714)
                {
                    _S764 = i_1 < (min(1U, _S719 - start_2));
                }
                else
                {
                    _S764 = false;
                }
                if(_S764)
                {
                }
                else
                {
                    break;
                }
                if(_S715)
                {
                    add_block_1(i_1, row_11, place_2, &sums_2, kernelContext_22);
                }
                else
                {
                    add_block_0(i_1, row_11, place_2, &sums_2, kernelContext_22);
                }
                i_1 = i_1 + 1U;
            }
            start_2 = start_2 + 1U;
        }
        first_4 = first_4 + 4U;
    }
    for(;;)
    {
        for(;;)
        {
            for(;;)
            {
                bool _S765 = !_S714;
                _S709 = _S765;
                if(_S765)
                {
                    _S714 = true;
                }
                else
                {
                    _S714 = row_11 >= _S713;
                }
                if(_S714)
                {
                    break;
                }
                *((packed_float4 device*)task_8->out_0 + row_11 * (task_8->out_stride_0 / 4U) + place_2) = packed_float4(sums_2[0U]) ;
                break;
            }
            break;
        }
        for(;;)
        {
            for(;;)
            {
                if(_S709)
                {
                    _S714 = true;
                }
                else
                {
                    _S714 = (row_11 + 1U) >= _S713;
                }
                if(_S714)
                {
                    break;
                }
                *((packed_float4 device*)task_8->out_0 + (row_11 + 1U) * (task_8->out_stride_0 / 4U) + place_2) = packed_float4(sums_2[1U]) ;
                break;
            }
            break;
        }
        for(;;)
        {
            for(;;)
            {
                if(_S709)
                {
                    _S714 = true;
                }
                else
                {
                    _S714 = (row_11 + 2U) >= _S713;
                }
                if(_S714)
                {
                    break;
                }
                *((packed_float4 device*)task_8->out_0 + (row_11 + 2U) * (task_8->out_stride_0 / 4U) + place_2) = packed_float4(sums_2[2U]) ;
                break;
            }
            break;
        }
        for(;;)
        {
            for(;;)
            {
                if(_S709)
                {
                    _S714 = true;
                }
                else
                {
                    _S714 = (row_11 + 3U) >= _S713;
                }
                if(_S714)
                {
                    break;
                }
                *((packed_float4 device*)task_8->out_0 + (row_11 + 3U) * (task_8->out_stride_0 / 4U) + place_2) = packed_float4(sums_2[3U]) ;
                break;
            }
            break;
        }
        break;
    }
    return;
}

void end_task_0(uint task_9, uint thread_2, KernelContext_0 thread* kernelContext_23)
{
    if(kernelContext_23->has_met_hazard_0)
    {
        uint _S766 = atomic_fetch_or_explicit(kernelContext_23->declines_0, 1U, memory_order_relaxed);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if(thread_2 == 0U)
    {
        uint _S767 = atomic_load_explicit(kernelContext_23->declines_0, memory_order_relaxed);
        uint _S768;
        if(_S767 != 0U)
        {
            _S768 = 3U;
        }
        else
        {
            _S768 = 2U;
        }
        ((Mark_0 device*)kernelContext_23->launch_0->marks_0 + task_9)->progress_0 = _S768;
    }
    return;
}

[[kernel]] void multiply(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 group_0 [[threadgroup_position_in_grid]], Launch_0 constant* launch_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_24;
    (&kernelContext_24)->launch_0 = launch_1;
    threadgroup uint is_claimed_2;
    (&kernelContext_24)->is_claimed_0 = &is_claimed_2;
    threadgroup atomic<uint> declines_1;
    (&kernelContext_24)->declines_0 = &declines_1;
    threadgroup array<float4, int(512)> weight_pieces_1;
    (&kernelContext_24)->weight_pieces_0 = &weight_pieces_1;
    threadgroup array<float4, int(512)> input_pieces_1;
    (&kernelContext_24)->input_pieces_0 = &input_pieces_1;
    threadgroup array<float4, int(64)> weight_factors_1;
    (&kernelContext_24)->weight_factors_0 = &weight_factors_1;
    threadgroup array<float4, int(64)> input_factors_1;
    (&kernelContext_24)->input_factors_0 = &input_factors_1;
    (&kernelContext_24)->has_met_hazard_0 = false;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    uint _S769 = group_0.x;
    bool _S770 = begin_task_0(_S769, sv_groupindex_0, &kernelContext_24);
    if(!_S770)
    {
        return;
    }
    thread ProductTask_0 _S771 = *((ProductTask_0 device*)(&kernelContext_24)->launch_0->tasks_0 + _S769);
    run_product_0(&_S771, sv_groupindex_0, &kernelContext_24);
    end_task_0(_S769, sv_groupindex_0, &kernelContext_24);
    return;
}

