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
    return _S215;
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
    thread Input_0 _S216;
    (&_S216)->words_0 = *words_1;
    (&_S216)->factors_0 = factors_1;
    return _S216;
}

struct ProductTask_0
{
    ulong weights_16;
    ulong scales_0;
    ulong offsets_0;
    ulong codebook_0;
    ulong panel_0;
    ulong out_0;
    uint type_1;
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
    ulong address_1 = task_1->panel_0 + ulong((index_0 * task_1->rows_0 + row_2) * 48U);
    uint4 low_2 = load_words_0(address_1);
    uint4 high_2 = load_words_0(address_1 + 16UL);
    uint4 factors_2 = load_words_0(address_1 + 32UL);
    uint _S217 = low_2.x;
    uint _S218 = low_2.y;
    uint _S219 = low_2.z;
    uint _S220 = low_2.w;
    uint _S221 = high_2.x;
    uint _S222 = high_2.y;
    uint _S223 = high_2.z;
    uint _S224 = high_2.w;
    float _S225 = safe_float_0(factors_2.x, kernelContext_5);
    float4 _S226 = float4(_S225, (as_type<float3>((factors_2.yzw))));
    thread array<uint, int(8)> _S227;
    _S227[int(0)] = _S217;
    _S227[int(1)] = _S218;
    _S227[int(2)] = _S219;
    _S227[int(3)] = _S220;
    _S227[int(4)] = _S221;
    _S227[int(5)] = _S222;
    _S227[int(6)] = _S223;
    _S227[int(7)] = _S224;
    Input_0 _S228 = Input_x24init_0(&_S227, _S226);
    return _S228;
}

struct Bytes_0
{
    uint device* words_2;
    uint skipped_0;
};

Bytes_0 Bytes_x24init_0(ulong address_2)
{
    thread Bytes_0 _S229;
    uint _S230 = uint(address_2) & 3U;
    (&_S229)->skipped_0 = _S230;
    (&_S229)->words_2 = (uint device*)(address_2 - ulong(_S230));
    return _S229;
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
    thread Stored_0 _S231;
    Bytes_0 _S232 = Bytes_x24init_0(task_2->weights_16);
    (&_S231)->bytes_0 = _S232;
    int _S233;
    if(is_banded_0)
    {
        _S233 = int(16);
    }
    else
    {
        _S233 = int(1);
    }
    (&_S231)->spread_0 = uint(_S233);
    uint _S234;
    if(is_banded_0)
    {
        _S234 = output_0 % 16U;
    }
    else
    {
        _S234 = 0U;
    }
    (&_S231)->lane_0 = _S234;
    (&_S231)->start_0 = (output_0 - _S234) * task_2->row_bytes_0;
    return _S231;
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
    thread Block_0 _S235;
    (&_S235)->words_3 = *words_4;
    (&_S235)->scale_0 = scale_1;
    (&_S235)->minimum_0 = minimum_1;
    return _S235;
}

uint Bytes_word_0(const Bytes_0 thread* this_1, uint at_0)
{
    uint _S236 = at_0 + this_1->skipped_0;
    uint device* _S237 = this_1->words_2;
    uint low_3 = *(this_1->words_2 + _S236 / 4U);
    uint shift_0 = _S236 % 4U * 8U;
    uint _S238;
    if(shift_0 == 0U)
    {
        _S238 = low_3;
    }
    else
    {
        _S238 = (low_3 >> shift_0) | ((*(_S237 + (_S236 / 4U + 1U))) << (32U - shift_0));
    }
    return _S238;
}

float safe_half_0(uint bits_3, KernelContext_0 thread* kernelContext_6)
{
    uint magnitude_0 = bits_3 & 32767U;
    kernelContext_6->has_met_hazard_0 = (kernelContext_6->has_met_hazard_0) | (magnitude_0 >= 31744U);
    uint subnormal_0 = (as_type<uint>((float(magnitude_0) * (as_type<float>((int(864026624)))))));
    uint normal_0 = (magnitude_0 << 13U) + 939524096U;
    uint _S239;
    if(magnitude_0 < 1024U)
    {
        _S239 = subnormal_0;
    }
    else
    {
        _S239 = normal_0;
    }
    return (as_type<float>((_S239 | ((bits_3 & 32768U) << 16U))));
}

float Stored_scale_0(const Stored_0 thread* this_2, uint at_1, KernelContext_0 thread* kernelContext_7)
{
    uint _S240 = Bytes_word_0(&this_2->bytes_0, this_2->start_0 + at_1 * this_2->spread_0 + 2U * this_2->lane_0);
    float _S241 = safe_half_0(_S240, kernelContext_7);
    return _S241;
}

uint Stored_word_0(const Stored_0 thread* this_3, uint at_2)
{
    uint _S242 = Bytes_word_0(&this_3->bytes_0, this_3->start_0 + at_2 * this_3->spread_0 + 4U * this_3->lane_0);
    return _S242;
}

Block_0 unpack_q8_0_0(const Stored_0 thread* stored_0, KernelContext_0 thread* kernelContext_8)
{
    float2 _S243 = float2(0.0) ;
    thread array<uint, int(8)> _S244;
    _S244[int(0)] = 0U;
    _S244[int(1)] = 0U;
    _S244[int(2)] = 0U;
    _S244[int(3)] = 0U;
    _S244[int(4)] = 0U;
    _S244[int(5)] = 0U;
    _S244[int(6)] = 0U;
    _S244[int(7)] = 0U;
    Block_0 _S245 = Block_x24init_0(&_S244, _S243, _S243);
    thread Block_0 block_2 = _S245;
    float _S246 = Stored_scale_0(stored_0, 0U, kernelContext_8);
    (&block_2)->scale_0 = float2(_S246) ;
    uint _S247 = Stored_word_0(stored_0, 2U);
    (&block_2)->words_3[0U] = _S247;
    uint _S248 = Stored_word_0(stored_0, 6U);
    (&block_2)->words_3[1U] = _S248;
    uint _S249 = Stored_word_0(stored_0, 10U);
    (&block_2)->words_3[2U] = _S249;
    uint _S250 = Stored_word_0(stored_0, 14U);
    (&block_2)->words_3[3U] = _S250;
    uint _S251 = Stored_word_0(stored_0, 18U);
    (&block_2)->words_3[4U] = _S251;
    uint _S252 = Stored_word_0(stored_0, 22U);
    (&block_2)->words_3[5U] = _S252;
    uint _S253 = Stored_word_0(stored_0, 26U);
    (&block_2)->words_3[6U] = _S253;
    uint _S254 = Stored_word_0(stored_0, 30U);
    (&block_2)->words_3[7U] = _S254;
    return block_2;
}

uint bits_of_bytes_0(uint word_0, uint first_0, uint count_1)
{
    return (word_0 >> first_0) & (16843009U * ((1U << count_1) - 1U));
}

Block_0 split_nibbles_0(const Stored_0 thread* stored_1, uint at_3)
{
    float2 _S255 = float2(0.0) ;
    thread array<uint, int(8)> _S256;
    _S256[int(0)] = 0U;
    _S256[int(1)] = 0U;
    _S256[int(2)] = 0U;
    _S256[int(3)] = 0U;
    _S256[int(4)] = 0U;
    _S256[int(5)] = 0U;
    _S256[int(6)] = 0U;
    _S256[int(7)] = 0U;
    Block_0 _S257 = Block_x24init_0(&_S256, _S255, _S255);
    thread Block_0 block_3 = _S257;
    uint _S258 = Stored_word_0(stored_1, at_3);
    (&block_3)->words_3[0U] = bits_of_bytes_0(_S258, 0U, 4U);
    (&block_3)->words_3[4U] = bits_of_bytes_0(_S258, 4U, 4U);
    uint _S259 = Stored_word_0(stored_1, at_3 + 4U);
    (&block_3)->words_3[1U] = bits_of_bytes_0(_S259, 0U, 4U);
    (&block_3)->words_3[5U] = bits_of_bytes_0(_S259, 4U, 4U);
    uint _S260 = Stored_word_0(stored_1, at_3 + 8U);
    (&block_3)->words_3[2U] = bits_of_bytes_0(_S260, 0U, 4U);
    (&block_3)->words_3[6U] = bits_of_bytes_0(_S260, 4U, 4U);
    uint _S261 = Stored_word_0(stored_1, at_3 + 12U);
    (&block_3)->words_3[3U] = bits_of_bytes_0(_S261, 0U, 4U);
    (&block_3)->words_3[7U] = bits_of_bytes_0(_S261, 4U, 4U);
    return block_3;
}

uint spread_bits_0(uint bits_4, uint first_1)
{
    return (((bits_4 >> first_1) & 15U) * 2113665U) & 16843009U;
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

Block_0 unpack_nibbles_0(const Stored_0 thread* row_3, uint index_1, uint bits_5, bool has_offset_0, KernelContext_0 thread* kernelContext_9)
{
    int _S262;
    if(has_offset_0)
    {
        _S262 = int(4);
    }
    else
    {
        _S262 = int(2);
    }
    uint size_0 = uint(_S262) + 4U * bits_5;
    Stored_0 _S263 = Stored_skip_0(row_3, index_1 * size_0);
    uint _S264 = size_0 - 16U;
    thread Stored_0 _S265 = _S263;
    Block_0 _S266 = split_nibbles_0(&_S265, _S264);
    thread Block_0 block_5 = _S266;
    if(bits_5 == 5U)
    {
        uint _S267 = size_0 - 20U;
        thread Stored_0 _S268 = _S263;
        uint _S269 = Stored_word_0(&_S268, _S267);
        (&block_5)->words_3[0U] = ((&block_5)->words_3[0U]) | ((spread_bits_0(_S269, 0U)) << 4U);
        (&block_5)->words_3[1U] = ((&block_5)->words_3[1U]) | ((spread_bits_0(_S269, 4U)) << 4U);
        (&block_5)->words_3[2U] = ((&block_5)->words_3[2U]) | ((spread_bits_0(_S269, 8U)) << 4U);
        (&block_5)->words_3[3U] = ((&block_5)->words_3[3U]) | ((spread_bits_0(_S269, 12U)) << 4U);
        (&block_5)->words_3[4U] = ((&block_5)->words_3[4U]) | ((spread_bits_0(_S269, 16U)) << 4U);
        (&block_5)->words_3[5U] = ((&block_5)->words_3[5U]) | ((spread_bits_0(_S269, 20U)) << 4U);
        (&block_5)->words_3[6U] = ((&block_5)->words_3[6U]) | ((spread_bits_0(_S269, 24U)) << 4U);
        (&block_5)->words_3[7U] = ((&block_5)->words_3[7U]) | ((spread_bits_0(_S269, 28U)) << 4U);
    }
    if(has_offset_0)
    {
        thread Stored_0 _S270 = _S263;
        uint _S271 = Stored_word_0(&_S270, 0U);
        float _S272 = safe_half_0(_S271, kernelContext_9);
        (&block_5)->scale_0 = float2(_S272) ;
        thread Stored_0 _S273 = _S263;
        uint _S274 = Stored_word_0(&_S273, 0U);
        float _S275 = safe_half_0(_S274 >> 16U, kernelContext_9);
        (&block_5)->minimum_0 = float2(- _S275) ;
    }
    else
    {
        thread Stored_0 _S276 = _S263;
        float _S277 = Stored_scale_0(&_S276, 0U, kernelContext_9);
        (&block_5)->scale_0 = float2(_S277) ;
        centre_1(&block_5, uint(int(1) << (bits_5 - 1U)));
    }
    return block_5;
}

Block_0 unpack_q2_k_0(const Stored_0 thread* stored_2, uint part_0, KernelContext_0 thread* kernelContext_10)
{
    uint _S278 = Stored_word_0(stored_2, 80U);
    uint _S279 = Stored_word_0(stored_2, part_0 / 2U * 4U);
    uint pair_0 = _S279 >> (part_0 % 2U * 16U);
    thread Block_0 block_6;
    float _S280 = safe_half_0(_S278, kernelContext_10);
    uint2 _S281 = uint2(15U) ;
    (&block_6)->scale_0 = float2(_S280)  * float2(uint2(pair_0, pair_0 >> 8U) & _S281);
    float _S282 = safe_half_0(_S278 >> 16U, kernelContext_10);
    (&block_6)->minimum_0 = float2(_S282)  * float2(uint2(pair_0 >> 4U, pair_0 >> 12U) & _S281);
    uint _S283 = Stored_word_0(stored_2, 16U + part_0 / 4U * 32U);
    uint _S284 = part_0 % 4U * 2U;
    (&block_6)->words_3[0U] = bits_of_bytes_0(_S283, _S284, 2U);
    uint _S285 = Stored_word_0(stored_2, 16U + part_0 / 4U * 32U + 4U);
    (&block_6)->words_3[1U] = bits_of_bytes_0(_S285, _S284, 2U);
    uint _S286 = Stored_word_0(stored_2, 16U + part_0 / 4U * 32U + 8U);
    (&block_6)->words_3[2U] = bits_of_bytes_0(_S286, _S284, 2U);
    uint _S287 = Stored_word_0(stored_2, 16U + part_0 / 4U * 32U + 12U);
    (&block_6)->words_3[3U] = bits_of_bytes_0(_S287, _S284, 2U);
    uint _S288 = Stored_word_0(stored_2, 16U + part_0 / 4U * 32U + 16U);
    (&block_6)->words_3[4U] = bits_of_bytes_0(_S288, _S284, 2U);
    uint _S289 = Stored_word_0(stored_2, 16U + part_0 / 4U * 32U + 20U);
    (&block_6)->words_3[5U] = bits_of_bytes_0(_S289, _S284, 2U);
    uint _S290 = Stored_word_0(stored_2, 16U + part_0 / 4U * 32U + 24U);
    (&block_6)->words_3[6U] = bits_of_bytes_0(_S290, _S284, 2U);
    uint _S291 = Stored_word_0(stored_2, 16U + part_0 / 4U * 32U + 28U);
    (&block_6)->words_3[7U] = bits_of_bytes_0(_S291, _S284, 2U);
    return block_6;
}

Block_0 unpack_q3_k_0(const Stored_0 thread* stored_3, uint part_1, KernelContext_0 thread* kernelContext_11)
{
    float2 _S292 = float2(0.0) ;
    thread array<uint, int(8)> _S293;
    _S293[int(0)] = 0U;
    _S293[int(1)] = 0U;
    _S293[int(2)] = 0U;
    _S293[int(3)] = 0U;
    _S293[int(4)] = 0U;
    _S293[int(5)] = 0U;
    _S293[int(6)] = 0U;
    _S293[int(7)] = 0U;
    Block_0 _S294 = Block_x24init_0(&_S293, _S292, _S292);
    thread Block_0 block_7 = _S294;
    uint _S295 = Stored_word_0(stored_3, 96U + part_1 / 2U % 2U * 4U);
    uint low_4 = bits_of_bytes_0(_S295, part_1 / 4U * 4U, 4U);
    uint _S296 = Stored_word_0(stored_3, 104U);
    uint pair_1 = (low_4 | ((bits_of_bytes_0(_S296, part_1 / 2U * 2U, 2U)) << 4U)) >> (part_1 % 2U * 16U);
    float _S297 = Stored_scale_0(stored_3, 108U, kernelContext_11);
    (&block_7)->scale_0 = float2(_S297)  * float2(int2(uint2(pair_1, pair_1 >> 8U) & (uint2(255U) )) - int2(int(32)) );
    uint _S298 = Stored_word_0(stored_3, 32U + part_1 / 4U * 32U);
    uint _S299 = part_1 % 4U * 2U;
    uint _S300 = bits_of_bytes_0(_S298, _S299, 2U);
    uint _S301 = Stored_word_0(stored_3, 0U);
    (&block_7)->words_3[0U] = _S300 | ((bits_of_bytes_0(_S301, part_1, 1U)) << 2U);
    uint _S302 = Stored_word_0(stored_3, 32U + part_1 / 4U * 32U + 4U);
    uint _S303 = bits_of_bytes_0(_S302, _S299, 2U);
    uint _S304 = Stored_word_0(stored_3, 4U);
    (&block_7)->words_3[1U] = _S303 | ((bits_of_bytes_0(_S304, part_1, 1U)) << 2U);
    uint _S305 = Stored_word_0(stored_3, 32U + part_1 / 4U * 32U + 8U);
    uint _S306 = bits_of_bytes_0(_S305, _S299, 2U);
    uint _S307 = Stored_word_0(stored_3, 8U);
    (&block_7)->words_3[2U] = _S306 | ((bits_of_bytes_0(_S307, part_1, 1U)) << 2U);
    uint _S308 = Stored_word_0(stored_3, 32U + part_1 / 4U * 32U + 12U);
    uint _S309 = bits_of_bytes_0(_S308, _S299, 2U);
    uint _S310 = Stored_word_0(stored_3, 12U);
    (&block_7)->words_3[3U] = _S309 | ((bits_of_bytes_0(_S310, part_1, 1U)) << 2U);
    uint _S311 = Stored_word_0(stored_3, 32U + part_1 / 4U * 32U + 16U);
    uint _S312 = bits_of_bytes_0(_S311, _S299, 2U);
    uint _S313 = Stored_word_0(stored_3, 16U);
    (&block_7)->words_3[4U] = _S312 | ((bits_of_bytes_0(_S313, part_1, 1U)) << 2U);
    uint _S314 = Stored_word_0(stored_3, 32U + part_1 / 4U * 32U + 20U);
    uint _S315 = bits_of_bytes_0(_S314, _S299, 2U);
    uint _S316 = Stored_word_0(stored_3, 20U);
    (&block_7)->words_3[5U] = _S315 | ((bits_of_bytes_0(_S316, part_1, 1U)) << 2U);
    uint _S317 = Stored_word_0(stored_3, 32U + part_1 / 4U * 32U + 24U);
    uint _S318 = bits_of_bytes_0(_S317, _S299, 2U);
    uint _S319 = Stored_word_0(stored_3, 24U);
    (&block_7)->words_3[6U] = _S318 | ((bits_of_bytes_0(_S319, part_1, 1U)) << 2U);
    uint _S320 = Stored_word_0(stored_3, 32U + part_1 / 4U * 32U + 28U);
    uint _S321 = bits_of_bytes_0(_S320, _S299, 2U);
    uint _S322 = Stored_word_0(stored_3, 28U);
    (&block_7)->words_3[7U] = _S321 | ((bits_of_bytes_0(_S322, part_1, 1U)) << 2U);
    centre_1(&block_7, 4U);
    return block_7;
}

uint byte_of_0(uint word_2, uint index_2)
{
    return (word_2 >> (8U * index_2)) & 255U;
}

Block_0 unpack_nibbles_k_0(const Stored_0 thread* row_4, uint index_3, uint bits_6, KernelContext_0 thread* kernelContext_12)
{
    uint size_1 = 16U + 32U * bits_6;
    uint part_2 = index_3 % 8U;
    Stored_0 _S323 = Stored_skip_0(row_4, index_3 / 8U * size_1);
    thread Stored_0 _S324 = _S323;
    uint _S325 = Stored_word_0(&_S324, 0U);
    thread Stored_0 _S326 = _S323;
    uint _S327 = Stored_word_0(&_S326, 12U);
    uint _S328 = part_2 % 4U;
    uint low_5 = byte_of_0(_S327, _S328);
    thread Stored_0 _S329 = _S323;
    uint _S330 = Stored_word_0(&_S329, 4U);
    uint _S331 = byte_of_0(_S330, _S328);
    thread Stored_0 _S332 = _S323;
    uint _S333 = Stored_word_0(&_S332, 8U);
    uint2 factors_3 = uint2(_S331, byte_of_0(_S333, _S328));
    uint2 factors_4;
    if(part_2 < 4U)
    {
        factors_4 = factors_3 & (uint2(63U) );
    }
    else
    {
        factors_4 = uint2(low_5 & 15U, low_5 >> 4U) | ((factors_3 >> (uint2(6U) )) << (uint2(4U) ));
    }
    thread Block_0 block_8;
    float _S334 = safe_half_0(_S325, kernelContext_12);
    (&block_8)->scale_0 = float2((_S334 * float(factors_4.x))) ;
    float _S335 = safe_half_0(_S325 >> 16U, kernelContext_12);
    (&block_8)->minimum_0 = float2((_S335 * float(factors_4.y))) ;
    uint _S336 = size_1 - 128U;
    uint _S337 = _S336 + part_2 / 2U * 32U;
    thread Stored_0 _S338 = _S323;
    uint _S339 = Stored_word_0(&_S338, _S337);
    uint _S340 = part_2 % 2U * 4U;
    (&block_8)->words_3[0U] = bits_of_bytes_0(_S339, _S340, 4U);
    bool _S341 = bits_6 == 5U;
    if(_S341)
    {
        thread Stored_0 _S342 = _S323;
        uint _S343 = Stored_word_0(&_S342, 16U);
        (&block_8)->words_3[0U] = ((&block_8)->words_3[0U]) | ((bits_of_bytes_0(_S343, part_2, 1U)) << 4U);
    }
    uint _S344 = _S336 + part_2 / 2U * 32U + 4U;
    thread Stored_0 _S345 = _S323;
    uint _S346 = Stored_word_0(&_S345, _S344);
    (&block_8)->words_3[1U] = bits_of_bytes_0(_S346, _S340, 4U);
    if(_S341)
    {
        thread Stored_0 _S347 = _S323;
        uint _S348 = Stored_word_0(&_S347, 20U);
        (&block_8)->words_3[1U] = ((&block_8)->words_3[1U]) | ((bits_of_bytes_0(_S348, part_2, 1U)) << 4U);
    }
    uint _S349 = _S336 + part_2 / 2U * 32U + 8U;
    thread Stored_0 _S350 = _S323;
    uint _S351 = Stored_word_0(&_S350, _S349);
    (&block_8)->words_3[2U] = bits_of_bytes_0(_S351, _S340, 4U);
    if(_S341)
    {
        thread Stored_0 _S352 = _S323;
        uint _S353 = Stored_word_0(&_S352, 24U);
        (&block_8)->words_3[2U] = ((&block_8)->words_3[2U]) | ((bits_of_bytes_0(_S353, part_2, 1U)) << 4U);
    }
    uint _S354 = _S336 + part_2 / 2U * 32U + 12U;
    thread Stored_0 _S355 = _S323;
    uint _S356 = Stored_word_0(&_S355, _S354);
    (&block_8)->words_3[3U] = bits_of_bytes_0(_S356, _S340, 4U);
    if(_S341)
    {
        thread Stored_0 _S357 = _S323;
        uint _S358 = Stored_word_0(&_S357, 28U);
        (&block_8)->words_3[3U] = ((&block_8)->words_3[3U]) | ((bits_of_bytes_0(_S358, part_2, 1U)) << 4U);
    }
    uint _S359 = _S336 + part_2 / 2U * 32U + 16U;
    thread Stored_0 _S360 = _S323;
    uint _S361 = Stored_word_0(&_S360, _S359);
    (&block_8)->words_3[4U] = bits_of_bytes_0(_S361, _S340, 4U);
    if(_S341)
    {
        thread Stored_0 _S362 = _S323;
        uint _S363 = Stored_word_0(&_S362, 32U);
        (&block_8)->words_3[4U] = ((&block_8)->words_3[4U]) | ((bits_of_bytes_0(_S363, part_2, 1U)) << 4U);
    }
    uint _S364 = _S336 + part_2 / 2U * 32U + 20U;
    thread Stored_0 _S365 = _S323;
    uint _S366 = Stored_word_0(&_S365, _S364);
    (&block_8)->words_3[5U] = bits_of_bytes_0(_S366, _S340, 4U);
    if(_S341)
    {
        thread Stored_0 _S367 = _S323;
        uint _S368 = Stored_word_0(&_S367, 36U);
        (&block_8)->words_3[5U] = ((&block_8)->words_3[5U]) | ((bits_of_bytes_0(_S368, part_2, 1U)) << 4U);
    }
    uint _S369 = _S336 + part_2 / 2U * 32U + 24U;
    thread Stored_0 _S370 = _S323;
    uint _S371 = Stored_word_0(&_S370, _S369);
    (&block_8)->words_3[6U] = bits_of_bytes_0(_S371, _S340, 4U);
    if(_S341)
    {
        thread Stored_0 _S372 = _S323;
        uint _S373 = Stored_word_0(&_S372, 40U);
        (&block_8)->words_3[6U] = ((&block_8)->words_3[6U]) | ((bits_of_bytes_0(_S373, part_2, 1U)) << 4U);
    }
    uint _S374 = _S336 + part_2 / 2U * 32U + 28U;
    thread Stored_0 _S375 = _S323;
    uint _S376 = Stored_word_0(&_S375, _S374);
    (&block_8)->words_3[7U] = bits_of_bytes_0(_S376, _S340, 4U);
    if(_S341)
    {
        thread Stored_0 _S377 = _S323;
        uint _S378 = Stored_word_0(&_S377, 44U);
        (&block_8)->words_3[7U] = ((&block_8)->words_3[7U]) | ((bits_of_bytes_0(_S378, part_2, 1U)) << 4U);
    }
    return block_8;
}

Block_0 unpack_q6_k_0(const Stored_0 thread* stored_4, uint part_3, KernelContext_0 thread* kernelContext_13)
{
    float2 _S379 = float2(0.0) ;
    thread array<uint, int(8)> _S380;
    _S380[int(0)] = 0U;
    _S380[int(1)] = 0U;
    _S380[int(2)] = 0U;
    _S380[int(3)] = 0U;
    _S380[int(4)] = 0U;
    _S380[int(5)] = 0U;
    _S380[int(6)] = 0U;
    _S380[int(7)] = 0U;
    Block_0 _S381 = Block_x24init_0(&_S380, _S379, _S379);
    thread Block_0 block_9 = _S381;
    uint _S382 = Stored_word_0(stored_4, 192U + part_3 / 2U * 4U);
    uint _S383 = part_3 % 2U;
    uint pair_2 = _S382 >> (_S383 * 16U);
    float _S384 = Stored_scale_0(stored_4, 208U, kernelContext_13);
    (&block_9)->scale_0 = float2(_S384)  * float2(int2(uint2(pair_2 << 24U, pair_2 << 16U)) >> (uint2(24U) ));
    uint _S385 = _S383 * 32U;
    uint _S386 = Stored_word_0(stored_4, part_3 / 4U * 64U + _S385);
    uint _S387 = Stored_word_0(stored_4, 128U + part_3 / 4U * 32U);
    uint _S388 = part_3 % 4U * 2U;
    (&block_9)->words_3[0U] = (bits_of_bytes_0(_S386, part_3 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S387, _S388, 2U)) << 4U);
    uint _S389 = Stored_word_0(stored_4, part_3 / 4U * 64U + _S385 + 4U);
    uint _S390 = Stored_word_0(stored_4, 128U + part_3 / 4U * 32U + 4U);
    (&block_9)->words_3[1U] = (bits_of_bytes_0(_S389, part_3 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S390, _S388, 2U)) << 4U);
    uint _S391 = Stored_word_0(stored_4, part_3 / 4U * 64U + _S385 + 8U);
    uint _S392 = Stored_word_0(stored_4, 128U + part_3 / 4U * 32U + 8U);
    (&block_9)->words_3[2U] = (bits_of_bytes_0(_S391, part_3 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S392, _S388, 2U)) << 4U);
    uint _S393 = Stored_word_0(stored_4, part_3 / 4U * 64U + _S385 + 12U);
    uint _S394 = Stored_word_0(stored_4, 128U + part_3 / 4U * 32U + 12U);
    (&block_9)->words_3[3U] = (bits_of_bytes_0(_S393, part_3 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S394, _S388, 2U)) << 4U);
    uint _S395 = Stored_word_0(stored_4, part_3 / 4U * 64U + _S385 + 16U);
    uint _S396 = Stored_word_0(stored_4, 128U + part_3 / 4U * 32U + 16U);
    (&block_9)->words_3[4U] = (bits_of_bytes_0(_S395, part_3 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S396, _S388, 2U)) << 4U);
    uint _S397 = Stored_word_0(stored_4, part_3 / 4U * 64U + _S385 + 20U);
    uint _S398 = Stored_word_0(stored_4, 128U + part_3 / 4U * 32U + 20U);
    (&block_9)->words_3[5U] = (bits_of_bytes_0(_S397, part_3 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S398, _S388, 2U)) << 4U);
    uint _S399 = Stored_word_0(stored_4, part_3 / 4U * 64U + _S385 + 24U);
    uint _S400 = Stored_word_0(stored_4, 128U + part_3 / 4U * 32U + 24U);
    (&block_9)->words_3[6U] = (bits_of_bytes_0(_S399, part_3 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S400, _S388, 2U)) << 4U);
    uint _S401 = Stored_word_0(stored_4, part_3 / 4U * 64U + _S385 + 28U);
    uint _S402 = Stored_word_0(stored_4, 128U + part_3 / 4U * 32U + 28U);
    (&block_9)->words_3[7U] = (bits_of_bytes_0(_S401, part_3 / 2U % 2U * 4U, 4U)) | ((bits_of_bytes_0(_S402, _S388, 2U)) << 4U);
    centre_1(&block_9, 32U);
    return block_9;
}

void look_up_levels_0(Block_0 thread* block_10, uint device* levels_0)
{
    uint code_0 = byte_of_0(block_10->words_3[0U], 0U);
    uint code_1 = byte_of_0(block_10->words_3[0U], 1U);
    uint code_2 = byte_of_0(block_10->words_3[0U], 2U);
    uint code_3 = byte_of_0(block_10->words_3[0U], 3U);
    block_10->words_3[0U] = (((0U | ((byte_of_0(*(levels_0 + code_0 / 4U), code_0 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_1 / 4U), code_1 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_2 / 4U), code_2 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_3 / 4U), code_3 % 4U)) << 24U);
    uint code_4 = byte_of_0(block_10->words_3[1U], 0U);
    uint code_5 = byte_of_0(block_10->words_3[1U], 1U);
    uint code_6 = byte_of_0(block_10->words_3[1U], 2U);
    uint code_7 = byte_of_0(block_10->words_3[1U], 3U);
    block_10->words_3[1U] = (((0U | ((byte_of_0(*(levels_0 + code_4 / 4U), code_4 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_5 / 4U), code_5 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_6 / 4U), code_6 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_7 / 4U), code_7 % 4U)) << 24U);
    uint code_8 = byte_of_0(block_10->words_3[2U], 0U);
    uint code_9 = byte_of_0(block_10->words_3[2U], 1U);
    uint code_10 = byte_of_0(block_10->words_3[2U], 2U);
    uint code_11 = byte_of_0(block_10->words_3[2U], 3U);
    block_10->words_3[2U] = (((0U | ((byte_of_0(*(levels_0 + code_8 / 4U), code_8 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_9 / 4U), code_9 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_10 / 4U), code_10 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_11 / 4U), code_11 % 4U)) << 24U);
    uint code_12 = byte_of_0(block_10->words_3[3U], 0U);
    uint code_13 = byte_of_0(block_10->words_3[3U], 1U);
    uint code_14 = byte_of_0(block_10->words_3[3U], 2U);
    uint code_15 = byte_of_0(block_10->words_3[3U], 3U);
    block_10->words_3[3U] = (((0U | ((byte_of_0(*(levels_0 + code_12 / 4U), code_12 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_13 / 4U), code_13 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_14 / 4U), code_14 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_15 / 4U), code_15 % 4U)) << 24U);
    uint code_16 = byte_of_0(block_10->words_3[4U], 0U);
    uint code_17 = byte_of_0(block_10->words_3[4U], 1U);
    uint code_18 = byte_of_0(block_10->words_3[4U], 2U);
    uint code_19 = byte_of_0(block_10->words_3[4U], 3U);
    block_10->words_3[4U] = (((0U | ((byte_of_0(*(levels_0 + code_16 / 4U), code_16 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_17 / 4U), code_17 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_18 / 4U), code_18 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_19 / 4U), code_19 % 4U)) << 24U);
    uint code_20 = byte_of_0(block_10->words_3[5U], 0U);
    uint code_21 = byte_of_0(block_10->words_3[5U], 1U);
    uint code_22 = byte_of_0(block_10->words_3[5U], 2U);
    uint code_23 = byte_of_0(block_10->words_3[5U], 3U);
    block_10->words_3[5U] = (((0U | ((byte_of_0(*(levels_0 + code_20 / 4U), code_20 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_21 / 4U), code_21 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_22 / 4U), code_22 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_23 / 4U), code_23 % 4U)) << 24U);
    uint code_24 = byte_of_0(block_10->words_3[6U], 0U);
    uint code_25 = byte_of_0(block_10->words_3[6U], 1U);
    uint code_26 = byte_of_0(block_10->words_3[6U], 2U);
    uint code_27 = byte_of_0(block_10->words_3[6U], 3U);
    block_10->words_3[6U] = (((0U | ((byte_of_0(*(levels_0 + code_24 / 4U), code_24 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_25 / 4U), code_25 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_26 / 4U), code_26 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_27 / 4U), code_27 % 4U)) << 24U);
    uint code_28 = byte_of_0(block_10->words_3[7U], 0U);
    uint code_29 = byte_of_0(block_10->words_3[7U], 1U);
    uint code_30 = byte_of_0(block_10->words_3[7U], 2U);
    uint code_31 = byte_of_0(block_10->words_3[7U], 3U);
    block_10->words_3[7U] = (((0U | ((byte_of_0(*(levels_0 + code_28 / 4U), code_28 % 4U)) << 0U)) | ((byte_of_0(*(levels_0 + code_29 / 4U), code_29 % 4U)) << 8U)) | ((byte_of_0(*(levels_0 + code_30 / 4U), code_30 % 4U)) << 16U)) | ((byte_of_0(*(levels_0 + code_31 / 4U), code_31 % 4U)) << 24U);
    return;
}

uint Stored_byte_0(const Stored_0 thread* this_4, uint at_4)
{
    uint _S403 = Bytes_word_0(&this_4->bytes_0, this_4->start_0 + at_4 * this_4->spread_0 + this_4->lane_0);
    return _S403 & 255U;
}

float power_scale_0(const Block_0 thread* block_11, uint bits_7, KernelContext_0 thread* kernelContext_14)
{
    bool _S404;
    if(((((((((0U | block_11->words_3[0U]) | block_11->words_3[1U]) | block_11->words_3[2U]) | block_11->words_3[3U]) | block_11->words_3[4U]) | block_11->words_3[5U]) | block_11->words_3[6U]) | block_11->words_3[7U]) != 0U)
    {
        _S404 = true;
    }
    else
    {
        _S404 = is_outside_0(bits_7, int(-127), int(128));
    }
    uint _S405;
    if(_S404)
    {
        _S405 = bits_7;
    }
    else
    {
        _S405 = 0U;
    }
    float _S406 = safe_float_0(_S405, kernelContext_14);
    return _S406;
}

Block_0 unpack_levels_0(const Stored_0 thread* row_5, uint index_4, uint type_2, uint device* levels_1, KernelContext_0 thread* kernelContext_15)
{
    uint part_4 = index_4 % 8U;
    bool is_superblock_0 = type_2 == 11U;
    int _S407;
    if(is_superblock_0)
    {
        _S407 = int(136);
    }
    else
    {
        if(type_2 == 12U)
        {
            _S407 = int(17);
        }
        else
        {
            _S407 = int(18);
        }
    }
    uint size_2 = uint(_S407);
    uint _S408;
    if(is_superblock_0)
    {
        _S408 = index_4 / 8U;
    }
    else
    {
        _S408 = index_4;
    }
    Stored_0 _S409 = Stored_skip_0(row_5, _S408 * size_2);
    thread Block_0 block_12;
    if(is_superblock_0)
    {
        _S408 = 8U + 16U * part_4;
    }
    else
    {
        _S408 = size_2 - 16U;
    }
    thread Stored_0 _S410 = _S409;
    Block_0 _S411 = split_nibbles_0(&_S410, _S408);
    block_12 = _S411;
    look_up_levels_0(&block_12, levels_1);
    if(is_superblock_0)
    {
        thread Stored_0 _S412 = _S409;
        uint _S413 = Stored_word_0(&_S412, 0U);
        uint _S414 = ((_S413 >> (16U + 2U * part_4)) & 3U) << 4U;
        thread Stored_0 _S415 = _S409;
        uint _S416 = Stored_word_0(&_S415, 4U);
        uint factor_0 = _S414 | ((_S416 >> (4U * part_4)) & 15U);
        float _S417 = safe_half_0(_S413, kernelContext_15);
        (&block_12)->scale_0 = float2((_S417 * float(int(factor_0) - int(32)))) ;
    }
    else
    {
        if(type_2 == 12U)
        {
            thread Stored_0 _S418 = _S409;
            uint _S419 = Stored_byte_0(&_S418, 0U);
            uint _S420 = (max(_S419, 2U) - 1U) << 23U;
            thread Block_0 _S421 = block_12;
            float _S422 = power_scale_0(&_S421, _S420, kernelContext_15);
            (&block_12)->scale_0 = float2(_S422) ;
        }
        else
        {
            thread Stored_0 _S423 = _S409;
            float _S424 = Stored_scale_0(&_S423, 0U, kernelContext_15);
            (&block_12)->scale_0 = float2(_S424) ;
        }
    }
    return block_12;
}

uint plane_bits_0(const ProductTask_0 thread* task_3, ulong plane_0, uint output_1, uint index_5, KernelContext_0 thread* kernelContext_16)
{
    uint _S425 = task_3->scale_type_0;
    bool _S426 = (task_3->scale_type_0) == 0U;
    int _S427;
    if(_S426)
    {
        _S427 = int(4);
    }
    else
    {
        if(_S425 == 3U)
        {
            _S427 = int(1);
        }
        else
        {
            _S427 = int(2);
        }
    }
    uint size_3 = uint(_S427);
    uint row_6 = (task_3->skipped_rows_0 + output_1) >> (task_3->group_row_shift_0);
    Bytes_0 _S428 = Bytes_x24init_0(plane_0);
    uint _S429 = row_6 * task_3->plane_row_bytes_0;
    uint _S430 = index_5 / task_3->group_blocks_0;
    uint _S431 = _S429 + _S430 * size_3;
    thread Bytes_0 _S432 = _S428;
    uint _S433 = Bytes_word_0(&_S432, _S431);
    if(_S425 == 1U)
    {
        float _S434 = safe_half_0(_S433, kernelContext_16);
        return (as_type<uint>((_S434)));
    }
    uint _S435;
    if(_S426)
    {
        _S435 = _S433;
    }
    else
    {
        if(_S425 == 2U)
        {
            _S435 = _S433 << 16U;
        }
        else
        {
            _S435 = (_S433 & 255U) << 23U;
        }
    }
    return _S435;
}

Block_0 paired_nibbles_0(const Stored_0 thread* stored_5)
{
    float2 _S436 = float2(0.0) ;
    thread array<uint, int(8)> _S437;
    _S437[int(0)] = 0U;
    _S437[int(1)] = 0U;
    _S437[int(2)] = 0U;
    _S437[int(3)] = 0U;
    _S437[int(4)] = 0U;
    _S437[int(5)] = 0U;
    _S437[int(6)] = 0U;
    _S437[int(7)] = 0U;
    Block_0 _S438 = Block_x24init_0(&_S437, _S436, _S436);
    thread Block_0 block_13 = _S438;
    uint _S439 = Stored_word_0(stored_5, 0U);
    (&block_13)->words_3[0U] = bits_of_bytes_0(_S439, 0U, 4U);
    (&block_13)->words_3[1U] = bits_of_bytes_0(_S439, 4U, 4U);
    uint _S440 = Stored_word_0(stored_5, 4U);
    (&block_13)->words_3[2U] = bits_of_bytes_0(_S440, 0U, 4U);
    (&block_13)->words_3[3U] = bits_of_bytes_0(_S440, 4U, 4U);
    uint _S441 = Stored_word_0(stored_5, 8U);
    (&block_13)->words_3[4U] = bits_of_bytes_0(_S441, 0U, 4U);
    (&block_13)->words_3[5U] = bits_of_bytes_0(_S441, 4U, 4U);
    uint _S442 = Stored_word_0(stored_5, 12U);
    (&block_13)->words_3[6U] = bits_of_bytes_0(_S442, 0U, 4U);
    (&block_13)->words_3[7U] = bits_of_bytes_0(_S442, 4U, 4U);
    return block_13;
}

Block_0 unpack_planar_0(const ProductTask_0 thread* task_4, const Stored_0 thread* row_7, uint output_2, uint index_6, KernelContext_0 thread* kernelContext_17)
{
    uint _S443 = task_4->type_1;
    uint _S444 = plane_bits_0(task_4, task_4->scales_0, output_2, index_6, kernelContext_17);
    float2 _S445 = float2(0.0) ;
    thread array<uint, int(8)> _S446;
    _S446[int(0)] = 0U;
    _S446[int(1)] = 0U;
    _S446[int(2)] = 0U;
    _S446[int(3)] = 0U;
    _S446[int(4)] = 0U;
    _S446[int(5)] = 0U;
    _S446[int(6)] = 0U;
    _S446[int(7)] = 0U;
    Block_0 _S447 = Block_x24init_0(&_S446, _S445, _S445);
    thread Block_0 block_14 = _S447;
    bool _S448 = _S443 == 21U;
    if(_S448)
    {
        uint _S449 = 32U * index_6;
        uint _S450 = Stored_word_0(row_7, _S449);
        (&block_14)->words_3[0U] = _S450 ^ 2155905152U;
        uint _S451 = Stored_word_0(row_7, _S449 + 4U);
        (&block_14)->words_3[1U] = _S451 ^ 2155905152U;
        uint _S452 = Stored_word_0(row_7, _S449 + 8U);
        (&block_14)->words_3[2U] = _S452 ^ 2155905152U;
        uint _S453 = Stored_word_0(row_7, _S449 + 12U);
        (&block_14)->words_3[3U] = _S453 ^ 2155905152U;
        uint _S454 = Stored_word_0(row_7, _S449 + 16U);
        (&block_14)->words_3[4U] = _S454 ^ 2155905152U;
        uint _S455 = Stored_word_0(row_7, _S449 + 20U);
        (&block_14)->words_3[5U] = _S455 ^ 2155905152U;
        uint _S456 = Stored_word_0(row_7, _S449 + 24U);
        (&block_14)->words_3[6U] = _S456 ^ 2155905152U;
        uint _S457 = Stored_word_0(row_7, _S449 + 28U);
        (&block_14)->words_3[7U] = _S457 ^ 2155905152U;
    }
    else
    {
        Stored_0 _S458 = Stored_skip_0(row_7, 16U * index_6);
        thread Stored_0 _S459 = _S458;
        Block_0 _S460 = paired_nibbles_0(&_S459);
        block_14 = _S460;
    }
    if(_S443 == 22U)
    {
        look_up_levels_0(&block_14, (uint device*)task_4->codebook_0);
        thread Block_0 _S461 = block_14;
        float _S462 = power_scale_0(&_S461, _S444, kernelContext_17);
        (&block_14)->scale_0 = float2((_S462 * 0.5)) ;
        return block_14;
    }
    float _S463 = safe_float_0(_S444, kernelContext_17);
    uint _S464 = plane_bits_0(task_4, task_4->offsets_0, output_2, index_6, kernelContext_17);
    float _S465 = safe_float_0(_S464, kernelContext_17);
    (&block_14)->scale_0 = float2(_S463) ;
    float _S466;
    if(_S448)
    {
        _S466 = - fma(_S463, 128.0, _S465);
    }
    else
    {
        _S466 = - _S465;
    }
    (&block_14)->minimum_0 = float2(_S466) ;
    return block_14;
}

uint4 paired_codes_0(uint first_2, uint second_0)
{
    uint4 pairs_0 = uint4(first_2, first_2 >> 16U, second_0, second_0 >> 16U);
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
    uint bits_8;
    float scale_2;
    uint2 factors_5;
};

Picks_0 read_picks_0(const Stored_0 thread* row_8, uint index_7, uint type_3, KernelContext_0 thread* kernelContext_18)
{
    uint superblock_0 = index_7 / 8U;
    uint part_5 = index_7 % 8U;
    uint word_at_0 = part_5 / 4U * 4U;
    uint byte_shift_0 = part_5 % 4U * 8U;
    thread Picks_0 picks_0;
    switch(type_3)
    {
    case 13U:
        {
            Stored_0 _S467 = Stored_skip_0(row_8, superblock_0 * 98U);
            uint _S468 = 66U + 4U * part_5;
            thread Stored_0 _S469 = _S467;
            uint _S470 = Stored_word_0(&_S469, _S468);
            uint _S471 = 8U * part_5;
            uint _S472 = 2U + _S471;
            thread Stored_0 _S473 = _S467;
            uint _S474 = Stored_word_0(&_S473, _S472);
            uint _S475 = 6U + _S471;
            thread Stored_0 _S476 = _S467;
            uint _S477 = Stored_word_0(&_S476, _S475);
            (&picks_0)->codes_0 = paired_codes_0(_S474, _S477);
            (&picks_0)->bits_8 = complete_signs_0(fields_of_0(_S470, 7U, 7U));
            thread Stored_0 _S478 = _S467;
            float _S479 = Stored_scale_0(&_S478, 0U, kernelContext_18);
            (&picks_0)->scale_2 = _S479 * 0.25;
            (&picks_0)->factors_5 = uint2((_S470 >> 28U)) ;
            return picks_0;
        }
    case 14U:
        {
            Stored_0 _S480 = Stored_skip_0(row_8, superblock_0 * 110U);
            uint _S481 = 66U + word_at_0;
            thread Stored_0 _S482 = _S480;
            uint _S483 = Stored_word_0(&_S482, _S481);
            uint high_3 = _S483 >> byte_shift_0;
            uint _S484 = 8U * part_5;
            uint _S485 = 2U + _S484;
            thread Stored_0 _S486 = _S480;
            uint _S487 = Stored_word_0(&_S486, _S485);
            uint _S488 = 6U + _S484;
            thread Stored_0 _S489 = _S480;
            uint _S490 = Stored_word_0(&_S489, _S488);
            (&picks_0)->codes_0 = ((paired_codes_0(_S487, _S490)) | ((fields_of_0(high_3, 1U, 2U)) << (uint4(8U) ))) | ((fields_of_0(high_3 >> 1U, 1U, 2U)) << (uint4(24U) ));
            uint _S491 = 4U * part_5;
            uint _S492 = 74U + _S491;
            thread Stored_0 _S493 = _S480;
            uint _S494 = Stored_word_0(&_S493, _S492);
            (&picks_0)->bits_8 = _S494;
            thread Stored_0 _S495 = _S480;
            float _S496 = Stored_scale_0(&_S495, 0U, kernelContext_18);
            (&picks_0)->scale_2 = _S496;
            thread Stored_0 _S497 = _S480;
            uint _S498 = Stored_word_0(&_S497, 106U);
            (&picks_0)->factors_5 = uint2(((_S498 >> _S491) & 15U)) ;
            return picks_0;
        }
    case 17U:
        {
            Stored_0 _S499 = Stored_skip_0(row_8, superblock_0 * 82U);
            uint _S500 = 66U + word_at_0;
            thread Stored_0 _S501 = _S499;
            uint _S502 = Stored_word_0(&_S501, _S500);
            uint high_4 = _S502 >> byte_shift_0;
            uint _S503 = 4U * part_5;
            uint _S504 = 2U + _S503;
            thread Stored_0 _S505 = _S499;
            uint _S506 = Stored_word_0(&_S505, _S504);
            (&picks_0)->codes_0 = (bytes_of_0(_S506)) | ((fields_of_0(high_4, 2U, 2U)) << (uint4(8U) ));
            uint _S507 = 34U + _S503;
            thread Stored_0 _S508 = _S499;
            uint _S509 = Stored_word_0(&_S508, _S507);
            (&picks_0)->bits_8 = _S509;
            thread Stored_0 _S510 = _S499;
            float _S511 = Stored_scale_0(&_S510, 0U, kernelContext_18);
            (&picks_0)->scale_2 = _S511 * 0.125;
            uint _S512 = 74U + word_at_0;
            thread Stored_0 _S513 = _S499;
            uint _S514 = Stored_word_0(&_S513, _S512);
            (&picks_0)->factors_5 = fields_of_0(_S514 >> byte_shift_0, 4U, 4U).xy;
            return picks_0;
        }
    case 16U:
        {
            Stored_0 _S515 = Stored_skip_0(row_8, superblock_0 * 74U);
            uint _S516 = 8U * part_5;
            uint _S517 = 2U + _S516;
            thread Stored_0 _S518 = _S515;
            uint _S519 = Stored_word_0(&_S518, _S517);
            uint _S520 = 6U + _S516;
            thread Stored_0 _S521 = _S515;
            uint _S522 = Stored_word_0(&_S521, _S520);
            uint4 halves_0 = uint4(_S519, _S519 >> 16U, _S522, _S522 >> 16U);
            (&picks_0)->codes_0 = halves_0 & (uint4(511U) );
            (&picks_0)->bits_8 = complete_signs_0((halves_0 >> (uint4(9U) )) & (uint4(127U) ));
            thread Stored_0 _S523 = _S515;
            float _S524 = Stored_scale_0(&_S523, 0U, kernelContext_18);
            (&picks_0)->scale_2 = _S524 * 0.125;
            uint _S525 = 66U + word_at_0;
            thread Stored_0 _S526 = _S515;
            uint _S527 = Stored_word_0(&_S526, _S525);
            (&picks_0)->factors_5 = fields_of_0(_S527 >> byte_shift_0, 4U, 4U).xy;
            return picks_0;
        }
    case 15U:
        {
            Stored_0 _S528 = Stored_skip_0(row_8, superblock_0 * 66U);
            uint _S529 = 8U * part_5;
            uint _S530 = 6U + _S529;
            thread Stored_0 _S531 = _S528;
            uint _S532 = Stored_word_0(&_S531, _S530);
            uint _S533 = 2U + _S529;
            thread Stored_0 _S534 = _S528;
            uint _S535 = Stored_word_0(&_S534, _S533);
            (&picks_0)->codes_0 = bytes_of_0(_S535);
            (&picks_0)->bits_8 = complete_signs_0(fields_of_0(_S532, 7U, 7U));
            thread Stored_0 _S536 = _S528;
            float _S537 = Stored_scale_0(&_S536, 0U, kernelContext_18);
            (&picks_0)->scale_2 = _S537 * 0.125;
            (&picks_0)->factors_5 = uint2((_S532 >> 28U)) ;
            return picks_0;
        }
    case 19U:
        {
            Stored_0 _S538 = Stored_skip_0(row_8, superblock_0 * 56U);
            uint _S539 = 32U + part_5 / 2U * 4U;
            thread Stored_0 _S540 = _S538;
            uint _S541 = Stored_word_0(&_S540, _S539);
            uint _S542 = part_5 % 2U;
            uint high_5 = _S541 >> (_S542 * 16U);
            thread Stored_0 _S543 = _S538;
            uint _S544 = Stored_word_0(&_S543, 48U);
            uint _S545 = (_S544 >> 12U) & 983055U;
            thread Stored_0 _S546 = _S538;
            uint _S547 = Stored_word_0(&_S546, 52U);
            uint nibbles_0 = _S545 | ((_S547 >> 4U) & 251662080U);
            uint4 shifts_0 = fields_of_0(high_5 >> 3U, 1U, 4U) * uint4(255U) ;
            uint _S548 = 48U + word_at_0;
            thread Stored_0 _S549 = _S538;
            uint _S550 = Stored_word_0(&_S549, _S548);
            uint factors_6 = _S550 >> (part_5 / 2U % 2U * 16U + _S542 * 6U);
            uint _S551 = 4U * part_5;
            thread Stored_0 _S552 = _S538;
            uint _S553 = Stored_word_0(&_S552, _S551);
            (&picks_0)->codes_0 = (bytes_of_0(_S553)) | ((fields_of_0(high_5, 3U, 4U)) << (uint4(8U) ));
            (&picks_0)->bits_8 = (((shifts_0.x) | ((shifts_0.y) << 8U)) | ((shifts_0.z) << 16U)) | ((shifts_0.w) << 24U);
            float _S554 = safe_half_0(nibbles_0 | (nibbles_0 >> 12U), kernelContext_18);
            (&picks_0)->scale_2 = _S554 * 0.125;
            (&picks_0)->factors_5 = fields_of_0(factors_6, 3U, 3U).xy;
            return picks_0;
        }
    default:
        {
            Stored_0 _S555 = Stored_skip_0(row_8, superblock_0 * 50U);
            uint _S556 = 34U + part_5 / 2U * 4U;
            thread Stored_0 _S557 = _S555;
            uint _S558 = Stored_word_0(&_S557, _S556);
            uint high_6 = _S558 >> (part_5 % 2U * 16U);
            uint _S559 = 2U + 4U * part_5;
            thread Stored_0 _S560 = _S555;
            uint _S561 = Stored_word_0(&_S560, _S559);
            (&picks_0)->codes_0 = (bytes_of_0(_S561)) | ((fields_of_0(high_6, 3U, 3U)) << (uint4(8U) ));
            (&picks_0)->bits_8 = 0U - ((high_6 >> 15U) & 1U);
            thread Stored_0 _S562 = _S555;
            float _S563 = Stored_scale_0(&_S562, 0U, kernelContext_18);
            (&picks_0)->scale_2 = _S563 * 0.125;
            (&picks_0)->factors_5 = uint2(((high_6 >> 12U) & 7U)) ;
            return picks_0;
        }
    }
}

Block_0 unpack_grid_0(const Stored_0 thread* row_9, uint index_8, uint type_4, uint device* grid_0, KernelContext_0 thread* kernelContext_19)
{
    Picks_0 _S564 = read_picks_0(row_9, index_8, type_4, kernelContext_19);
    bool _S565;
    if(type_4 == 13U)
    {
        _S565 = true;
    }
    else
    {
        _S565 = type_4 == 14U;
    }
    bool _S566;
    if(type_4 == 18U)
    {
        _S566 = true;
    }
    else
    {
        _S566 = type_4 == 19U;
    }
    float2 _S567 = float2(0.0) ;
    thread array<uint, int(8)> _S568;
    _S568[int(0)] = 0U;
    _S568[int(1)] = 0U;
    _S568[int(2)] = 0U;
    _S568[int(3)] = 0U;
    _S568[int(4)] = 0U;
    _S568[int(5)] = 0U;
    _S568[int(6)] = 0U;
    _S568[int(7)] = 0U;
    Block_0 _S569 = Block_x24init_0(&_S568, _S567, _S567);
    thread Block_0 block_15 = _S569;
    (&block_15)->scale_0 = float2(_S564.scale_2)  * float2(uint2(2U)  * _S564.factors_5 + uint2(1U) );
    uint bits_9 = spread_bits_0(_S564.bits_8, 0U);
    uint _S570;
    if(_S565)
    {
        _S570 = ((_S564.codes_0[0U]) >> 0U) & 65535U;
    }
    else
    {
        _S570 = 2U * _S564.codes_0[0U];
    }
    uint levels_2 = *(grid_0 + _S570);
    if(_S566)
    {
        (&block_15)->words_3[0U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_2, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_9 ^ 16843009U), 9U);
    }
    else
    {
        (&block_15)->words_3[0U] = (levels_2 ^ (bits_9 * 255U)) + bits_9;
    }
    uint bits_10 = spread_bits_0(_S564.bits_8, 4U);
    if(_S565)
    {
        _S570 = ((_S564.codes_0[0U]) >> 16U) & 65535U;
    }
    else
    {
        _S570 = 2U * _S564.codes_0[0U] + 1U;
    }
    uint levels_3 = *(grid_0 + _S570);
    if(_S566)
    {
        (&block_15)->words_3[1U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_3, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_10 ^ 16843009U), 9U);
    }
    else
    {
        (&block_15)->words_3[1U] = (levels_3 ^ (bits_10 * 255U)) + bits_10;
    }
    uint bits_11 = spread_bits_0(_S564.bits_8, 8U);
    if(_S565)
    {
        _S570 = ((_S564.codes_0[1U]) >> 0U) & 65535U;
    }
    else
    {
        _S570 = 2U * _S564.codes_0[1U];
    }
    uint levels_4 = *(grid_0 + _S570);
    if(_S566)
    {
        (&block_15)->words_3[2U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_4, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_11 ^ 16843009U), 9U);
    }
    else
    {
        (&block_15)->words_3[2U] = (levels_4 ^ (bits_11 * 255U)) + bits_11;
    }
    uint bits_12 = spread_bits_0(_S564.bits_8, 12U);
    if(_S565)
    {
        _S570 = ((_S564.codes_0[1U]) >> 16U) & 65535U;
    }
    else
    {
        _S570 = 2U * _S564.codes_0[1U] + 1U;
    }
    uint levels_5 = *(grid_0 + _S570);
    if(_S566)
    {
        (&block_15)->words_3[3U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_5, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_12 ^ 16843009U), 9U);
    }
    else
    {
        (&block_15)->words_3[3U] = (levels_5 ^ (bits_12 * 255U)) + bits_12;
    }
    uint bits_13 = spread_bits_0(_S564.bits_8, 16U);
    if(_S565)
    {
        _S570 = ((_S564.codes_0[2U]) >> 0U) & 65535U;
    }
    else
    {
        _S570 = 2U * _S564.codes_0[2U];
    }
    uint levels_6 = *(grid_0 + _S570);
    if(_S566)
    {
        (&block_15)->words_3[4U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_6, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_13 ^ 16843009U), 9U);
    }
    else
    {
        (&block_15)->words_3[4U] = (levels_6 ^ (bits_13 * 255U)) + bits_13;
    }
    uint bits_14 = spread_bits_0(_S564.bits_8, 20U);
    if(_S565)
    {
        _S570 = ((_S564.codes_0[2U]) >> 16U) & 65535U;
    }
    else
    {
        _S570 = 2U * _S564.codes_0[2U] + 1U;
    }
    uint levels_7 = *(grid_0 + _S570);
    if(_S566)
    {
        (&block_15)->words_3[5U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_7, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_14 ^ 16843009U), 9U);
    }
    else
    {
        (&block_15)->words_3[5U] = (levels_7 ^ (bits_14 * 255U)) + bits_14;
    }
    uint bits_15 = spread_bits_0(_S564.bits_8, 24U);
    if(_S565)
    {
        _S570 = ((_S564.codes_0[3U]) >> 0U) & 65535U;
    }
    else
    {
        _S570 = 2U * _S564.codes_0[3U];
    }
    uint levels_8 = *(grid_0 + _S570);
    if(_S566)
    {
        (&block_15)->words_3[6U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_8, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_15 ^ 16843009U), 9U);
    }
    else
    {
        (&block_15)->words_3[6U] = (levels_8 ^ (bits_15 * 255U)) + bits_15;
    }
    uint bits_16 = spread_bits_0(_S564.bits_8, 28U);
    if(_S565)
    {
        _S570 = ((_S564.codes_0[3U]) >> 16U) & 65535U;
    }
    else
    {
        _S570 = 2U * _S564.codes_0[3U] + 1U;
    }
    uint levels_9 = *(grid_0 + _S570);
    if(_S566)
    {
        (&block_15)->words_3[7U] = centred_0(8U * bits_of_bytes_0(bits_of_bytes_0(levels_9, 0U, 2U) + 16843009U, 0U, 2U) + 2U * (bits_16 ^ 16843009U), 9U);
    }
    else
    {
        (&block_15)->words_3[7U] = (levels_9 ^ (bits_16 * 255U)) + bits_16;
    }
    return block_15;
}

Block_0 unpack_0(const ProductTask_0 thread* task_5, uint output_3, uint index_9, KernelContext_0 thread* kernelContext_20)
{
    Stored_0 _S571 = Stored_x24init_0(task_5, output_3);
    uint _S572 = task_5->type_1;
    switch(task_5->type_1)
    {
    case 0U:
        {
            uint _S573 = index_9 * 34U;
            thread Stored_0 _S574 = _S571;
            Stored_0 _S575 = Stored_skip_0(&_S574, _S573);
            thread Stored_0 _S576 = _S575;
            Block_0 _S577 = unpack_q8_0_0(&_S576, kernelContext_20);
            return _S577;
        }
    case 1U:
    case 2U:
        {
            bool _S578 = _S572 == 2U;
            thread Stored_0 _S579 = _S571;
            Block_0 _S580 = unpack_nibbles_0(&_S579, index_9, 4U, _S578, kernelContext_20);
            return _S580;
        }
    case 3U:
    case 4U:
        {
            bool _S581 = _S572 == 4U;
            thread Stored_0 _S582 = _S571;
            Block_0 _S583 = unpack_nibbles_0(&_S582, index_9, 5U, _S581, kernelContext_20);
            return _S583;
        }
    case 5U:
        {
            uint _S584 = index_9 / 8U * 84U;
            thread Stored_0 _S585 = _S571;
            Stored_0 _S586 = Stored_skip_0(&_S585, _S584);
            uint _S587 = index_9 % 8U;
            thread Stored_0 _S588 = _S586;
            Block_0 _S589 = unpack_q2_k_0(&_S588, _S587, kernelContext_20);
            return _S589;
        }
    case 6U:
        {
            uint _S590 = index_9 / 8U * 110U;
            thread Stored_0 _S591 = _S571;
            Stored_0 _S592 = Stored_skip_0(&_S591, _S590);
            uint _S593 = index_9 % 8U;
            thread Stored_0 _S594 = _S592;
            Block_0 _S595 = unpack_q3_k_0(&_S594, _S593, kernelContext_20);
            return _S595;
        }
    case 7U:
    case 8U:
        {
            int _S596;
            if(_S572 == 7U)
            {
                _S596 = int(4);
            }
            else
            {
                _S596 = int(5);
            }
            uint _S597 = uint(_S596);
            thread Stored_0 _S598 = _S571;
            Block_0 _S599 = unpack_nibbles_k_0(&_S598, index_9, _S597, kernelContext_20);
            return _S599;
        }
    case 9U:
        {
            uint _S600 = index_9 / 8U * 210U;
            thread Stored_0 _S601 = _S571;
            Stored_0 _S602 = Stored_skip_0(&_S601, _S600);
            uint _S603 = index_9 % 8U;
            thread Stored_0 _S604 = _S602;
            Block_0 _S605 = unpack_q6_k_0(&_S604, _S603, kernelContext_20);
            return _S605;
        }
    case 10U:
    case 11U:
    case 12U:
        {
            uint device* _S606 = (uint device*)task_5->codebook_0;
            thread Stored_0 _S607 = _S571;
            Block_0 _S608 = unpack_levels_0(&_S607, index_9, _S572, _S606, kernelContext_20);
            return _S608;
        }
    case 20U:
    case 21U:
    case 22U:
        {
            thread Stored_0 _S609 = _S571;
            Block_0 _S610 = unpack_planar_0(task_5, &_S609, output_3, index_9, kernelContext_20);
            return _S610;
        }
    default:
        {
            uint device* _S611 = (uint device*)task_5->codebook_0;
            thread Stored_0 _S612 = _S571;
            Block_0 _S613 = unpack_grid_0(&_S612, index_9, _S572, _S611, kernelContext_20);
            return _S613;
        }
    }
}

float4 piece_of_0(const array<uint, int(8)> thread* words_5, uint i_0)
{
    return float4(int4((uint4((*words_5)[i_0]) ) << uint4(24U, 16U, 8U, 0U)) >> (uint4(24U) ));
}

void run_product_0(const ProductTask_0 thread* task_6, uint thread_1, KernelContext_0 thread* kernelContext_21)
{
    bool _S614;
    uint row_10 = thread_1 / 16U * 4U;
    uint place_2 = thread_1 % 16U;
    uint own_0 = thread_1 % 64U;
    uint _S615 = thread_1 / 64U;
    uint _S616 = task_6->outputs_0;
    uint _S617 = min(own_0 % 16U * 4U + own_0 / 16U, task_6->outputs_0 - 1U);
    uint _S618 = task_6->rows_0;
    bool _S619;
    if(row_10 < (task_6->rows_0))
    {
        _S619 = (4U * place_2) < _S616;
    }
    else
    {
        _S619 = false;
    }
    bool _S620 = has_two_groups_0(task_6->type_1);
    float4 _S621 = float4(0.0) ;
    thread array<float4, int(4)> sums_2;
    sums_2[int(0)] = _S621;
    sums_2[int(1)] = _S621;
    sums_2[int(2)] = _S621;
    sums_2[int(3)] = _S621;
    uint first_3 = 0U;
    for(;;)
    {
        uint _S622 = task_6->blocks_0;
        if(first_3 < (task_6->blocks_0))
        {
        }
        else
        {
            break;
        }
        uint _S623 = min(4U, _S622 - first_3);
        uint index_10 = first_3 + min(_S615, _S623 - 1U);
        Input_0 _S624 = load_input_0(task_6, min(own_0, _S618 - 1U), index_10, kernelContext_21);
        Block_0 _S625 = unpack_0(task_6, _S617, index_10, kernelContext_21);
        uint start_1 = 0U;
        for(;;)
        {
            if(start_1 < _S623)
            {
            }
            else
            {
                break;
            }
            threadgroup_barrier(mem_flags::mem_threadgroup);
            uint block_16 = _S615 - start_1;
            if(block_16 < 1U)
            {
                uint _S626 = block_16 * 8U;
                uint _S627 = _S626 * 64U + own_0;
                thread array<uint, int(8)> _S628 = _S625.words_3;
                float4 _S629 = piece_of_0(&_S628, 0U);
                (*kernelContext_21->weight_pieces_0)[_S627] = _S629;
                thread array<uint, int(8)> _S630 = _S624.words_0;
                float4 _S631 = piece_of_0(&_S630, 0U);
                (*kernelContext_21->input_pieces_0)[_S627] = _S631;
                uint _S632 = (_S626 + 1U) * 64U + own_0;
                thread array<uint, int(8)> _S633 = _S625.words_3;
                float4 _S634 = piece_of_0(&_S633, 1U);
                (*kernelContext_21->weight_pieces_0)[_S632] = _S634;
                thread array<uint, int(8)> _S635 = _S624.words_0;
                float4 _S636 = piece_of_0(&_S635, 1U);
                (*kernelContext_21->input_pieces_0)[_S632] = _S636;
                uint _S637 = (_S626 + 2U) * 64U + own_0;
                thread array<uint, int(8)> _S638 = _S625.words_3;
                float4 _S639 = piece_of_0(&_S638, 2U);
                (*kernelContext_21->weight_pieces_0)[_S637] = _S639;
                thread array<uint, int(8)> _S640 = _S624.words_0;
                float4 _S641 = piece_of_0(&_S640, 2U);
                (*kernelContext_21->input_pieces_0)[_S637] = _S641;
                uint _S642 = (_S626 + 3U) * 64U + own_0;
                thread array<uint, int(8)> _S643 = _S625.words_3;
                float4 _S644 = piece_of_0(&_S643, 3U);
                (*kernelContext_21->weight_pieces_0)[_S642] = _S644;
                thread array<uint, int(8)> _S645 = _S624.words_0;
                float4 _S646 = piece_of_0(&_S645, 3U);
                (*kernelContext_21->input_pieces_0)[_S642] = _S646;
                uint _S647 = (_S626 + 4U) * 64U + own_0;
                thread array<uint, int(8)> _S648 = _S625.words_3;
                float4 _S649 = piece_of_0(&_S648, 4U);
                (*kernelContext_21->weight_pieces_0)[_S647] = _S649;
                thread array<uint, int(8)> _S650 = _S624.words_0;
                float4 _S651 = piece_of_0(&_S650, 4U);
                (*kernelContext_21->input_pieces_0)[_S647] = _S651;
                uint _S652 = (_S626 + 5U) * 64U + own_0;
                thread array<uint, int(8)> _S653 = _S625.words_3;
                float4 _S654 = piece_of_0(&_S653, 5U);
                (*kernelContext_21->weight_pieces_0)[_S652] = _S654;
                thread array<uint, int(8)> _S655 = _S624.words_0;
                float4 _S656 = piece_of_0(&_S655, 5U);
                (*kernelContext_21->input_pieces_0)[_S652] = _S656;
                uint _S657 = (_S626 + 6U) * 64U + own_0;
                thread array<uint, int(8)> _S658 = _S625.words_3;
                float4 _S659 = piece_of_0(&_S658, 6U);
                (*kernelContext_21->weight_pieces_0)[_S657] = _S659;
                thread array<uint, int(8)> _S660 = _S624.words_0;
                float4 _S661 = piece_of_0(&_S660, 6U);
                (*kernelContext_21->input_pieces_0)[_S657] = _S661;
                uint _S662 = (_S626 + 7U) * 64U + own_0;
                thread array<uint, int(8)> _S663 = _S625.words_3;
                float4 _S664 = piece_of_0(&_S663, 7U);
                (*kernelContext_21->weight_pieces_0)[_S662] = _S664;
                thread array<uint, int(8)> _S665 = _S624.words_0;
                float4 _S666 = piece_of_0(&_S665, 7U);
                (*kernelContext_21->input_pieces_0)[_S662] = _S666;
                uint _S667 = block_16 * 64U + own_0;
                (*kernelContext_21->weight_factors_0)[_S667] = float4(_S625.scale_0, _S625.minimum_0);
                (*kernelContext_21->input_factors_0)[_S667] = _S624.factors_0;
            }
            threadgroup_barrier(mem_flags::mem_threadgroup);
            uint i_1 = 0U;
            for(;;)
            {
                bool _S668;
                if(_S619)
                {
                    _S668 = i_1 < (min(1U, _S623 - start_1));
                }
                else
                {
                    _S668 = false;
                }
                if(_S668)
                {
                }
                else
                {
                    break;
                }
                if(_S620)
                {
                    add_block_1(i_1, row_10, place_2, &sums_2, kernelContext_21);
                }
                else
                {
                    add_block_0(i_1, row_10, place_2, &sums_2, kernelContext_21);
                }
                i_1 = i_1 + 1U;
            }
            start_1 = start_1 + 1U;
        }
        first_3 = first_3 + 4U;
    }
    for(;;)
    {
        for(;;)
        {
            for(;;)
            {
                bool _S669 = !_S619;
                _S614 = _S669;
                if(_S669)
                {
                    _S619 = true;
                }
                else
                {
                    _S619 = row_10 >= _S618;
                }
                if(_S619)
                {
                    break;
                }
                *((packed_float4 device*)task_6->out_0 + row_10 * (task_6->out_stride_0 / 4U) + place_2) = packed_float4(sums_2[0U]) ;
                break;
            }
            break;
        }
        for(;;)
        {
            for(;;)
            {
                if(_S614)
                {
                    _S619 = true;
                }
                else
                {
                    _S619 = (row_10 + 1U) >= _S618;
                }
                if(_S619)
                {
                    break;
                }
                *((packed_float4 device*)task_6->out_0 + (row_10 + 1U) * (task_6->out_stride_0 / 4U) + place_2) = packed_float4(sums_2[1U]) ;
                break;
            }
            break;
        }
        for(;;)
        {
            for(;;)
            {
                if(_S614)
                {
                    _S619 = true;
                }
                else
                {
                    _S619 = (row_10 + 2U) >= _S618;
                }
                if(_S619)
                {
                    break;
                }
                *((packed_float4 device*)task_6->out_0 + (row_10 + 2U) * (task_6->out_stride_0 / 4U) + place_2) = packed_float4(sums_2[2U]) ;
                break;
            }
            break;
        }
        for(;;)
        {
            for(;;)
            {
                if(_S614)
                {
                    _S619 = true;
                }
                else
                {
                    _S619 = (row_10 + 3U) >= _S618;
                }
                if(_S619)
                {
                    break;
                }
                *((packed_float4 device*)task_6->out_0 + (row_10 + 3U) * (task_6->out_stride_0 / 4U) + place_2) = packed_float4(sums_2[3U]) ;
                break;
            }
            break;
        }
        break;
    }
    return;
}

void end_task_0(uint task_7, uint thread_2, KernelContext_0 thread* kernelContext_22)
{
    if(kernelContext_22->has_met_hazard_0)
    {
        uint _S670 = atomic_fetch_or_explicit(kernelContext_22->declines_0, 1U, memory_order_relaxed);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if(thread_2 == 0U)
    {
        uint _S671 = atomic_load_explicit(kernelContext_22->declines_0, memory_order_relaxed);
        uint _S672;
        if(_S671 != 0U)
        {
            _S672 = 3U;
        }
        else
        {
            _S672 = 2U;
        }
        ((Mark_0 device*)kernelContext_22->launch_0->marks_0 + task_7)->progress_0 = _S672;
    }
    return;
}

[[kernel]] void multiply(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 group_0 [[threadgroup_position_in_grid]], Launch_0 constant* launch_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_23;
    (&kernelContext_23)->launch_0 = launch_1;
    threadgroup uint is_claimed_2;
    (&kernelContext_23)->is_claimed_0 = &is_claimed_2;
    threadgroup atomic<uint> declines_1;
    (&kernelContext_23)->declines_0 = &declines_1;
    threadgroup array<float4, int(512)> weight_pieces_1;
    (&kernelContext_23)->weight_pieces_0 = &weight_pieces_1;
    threadgroup array<float4, int(512)> input_pieces_1;
    (&kernelContext_23)->input_pieces_0 = &input_pieces_1;
    threadgroup array<float4, int(64)> weight_factors_1;
    (&kernelContext_23)->weight_factors_0 = &weight_factors_1;
    threadgroup array<float4, int(64)> input_factors_1;
    (&kernelContext_23)->input_factors_0 = &input_factors_1;
    (&kernelContext_23)->has_met_hazard_0 = false;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    uint _S673 = group_0.x;
    bool _S674 = begin_task_0(_S673, sv_groupindex_0, &kernelContext_23);
    if(!_S674)
    {
        return;
    }
    thread ProductTask_0 _S675 = *((ProductTask_0 device*)(&kernelContext_23)->launch_0->tasks_0 + _S673);
    run_product_0(&_S675, sv_groupindex_0, &kernelContext_23);
    end_task_0(_S673, sv_groupindex_0, &kernelContext_23);
    return;
}

