// Written by native/offload/shaders/compile.py.
#pragma METAL fp contract(off)
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
struct AttentionTask_0
{
    ulong queries_0;
    ulong cache_0;
    ulong indices_0;
    ulong softmaxes_0;
    ulong sums_0;
    ulong out_0;
    uint count_0;
    uint key_size_0;
    uint value_size_0;
    uint first_0;
    uint end_0;
    uint is_fresh_0;
    uint has_halves_0;
    uint position_0;
    uint skipped_0;
    uint group_0;
    uint window_0;
    float scale_0;
};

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
    array<float4, int(512)> threadgroup* operands_0;
    array<float, int(256)> threadgroup* shrinks_0;
    bool has_met_hazard_0;
    array<float4, int(1056)> threadgroup* tile_0;
    array<float, int(256)> threadgroup* largest_scores_0;
};

uint4 load_words_0(ulong address_0)
{
    return uint4(*(packed_uint4 device*)address_0) ;
}

bool is_outside_0(uint bits_0, int low_0, int high_0)
{
    return (((bits_0 >> 23U) & 255U) - uint(int(127) + low_0)) >= uint(high_0 - low_0);
}

void require_within_0(uint bits_1, int low_1, int high_1, KernelContext_0 thread* kernelContext_0)
{
    kernelContext_0->has_met_hazard_0 = (kernelContext_0->has_met_hazard_0) | (((bits_1 << 1U) != 0U) & (is_outside_0(bits_1, low_1, high_1)));
    return;
}

float safe_float_0(uint bits_2, KernelContext_0 thread* kernelContext_1)
{
    require_within_0(bits_2, int(-32), int(32), kernelContext_1);
    return (as_type<float>((bits_2)));
}

float4 safe_floats_0(uint4 bits_3, KernelContext_0 thread* kernelContext_2)
{
    float _S1 = safe_float_0(bits_3.x, kernelContext_2);
    float _S2 = safe_float_0(bits_3.y, kernelContext_2);
    float _S3 = safe_float_0(bits_3.z, kernelContext_2);
    float _S4 = safe_float_0(bits_3.w, kernelContext_2);
    return float4(_S1, _S2, _S3, _S4);
}

float4 LatentCache_read_values_0(const AttentionTask_0 thread* task_0, uint position_1, uint dimension_0, KernelContext_0 thread* kernelContext_3)
{
    if(position_1 >= (task_0->end_0))
    {
        return float4(int4(int(0)) );
    }
    float4 _S5 = safe_floats_0(load_words_0(task_0->cache_0 + ulong(4U * (*((uint device*)task_0->indices_0 + position_1) * task_0->key_size_0 + dimension_0))), kernelContext_3);
    return _S5;
}

float safe_shrink_0(float sum_0, float factor_0, KernelContext_0 thread* kernelContext_4)
{
    float shrunk_0 = sum_0 * factor_0;
    kernelContext_4->has_met_hazard_0 = (kernelContext_4->has_met_hazard_0) | (((sum_0 != 0.0) & (factor_0 != 0.0)) & (is_outside_0((as_type<uint>((shrunk_0))), int(-103), int(128))));
    return shrunk_0;
}

void add_segment_0(uint query_0, uint segment_0, uint first_1, array<float4, int(2)> thread* sums_1, KernelContext_0 thread* kernelContext_5)
{
    for(;;)
    {
        for(;;)
        {
            for(;;)
            {
                float shrink_0 = (*kernelContext_5->shrinks_0)[query_0 * 8U + segment_0];
                if(((*kernelContext_5->shrinks_0)[query_0 * 8U + segment_0]) == 1.0)
                {
                    break;
                }
                float _S6 = safe_shrink_0((*sums_1)[0U].x, shrink_0, kernelContext_5);
                (*sums_1)[0U].x = _S6;
                float _S7 = safe_shrink_0((*sums_1)[0U].y, shrink_0, kernelContext_5);
                (*sums_1)[0U].y = _S7;
                float _S8 = safe_shrink_0((*sums_1)[0U].z, shrink_0, kernelContext_5);
                (*sums_1)[0U].z = _S8;
                float _S9 = safe_shrink_0((*sums_1)[0U].w, shrink_0, kernelContext_5);
                (*sums_1)[0U].w = _S9;
                break;
            }
            break;
        }
        for(;;)
        {
            for(;;)
            {
                float shrink_1 = (*kernelContext_5->shrinks_0)[(query_0 + 1U) * 8U + segment_0];
                if(((*kernelContext_5->shrinks_0)[(query_0 + 1U) * 8U + segment_0]) == 1.0)
                {
                    break;
                }
                float _S10 = safe_shrink_0((*sums_1)[1U].x, shrink_1, kernelContext_5);
                (*sums_1)[1U].x = _S10;
                float _S11 = safe_shrink_0((*sums_1)[1U].y, shrink_1, kernelContext_5);
                (*sums_1)[1U].y = _S11;
                float _S12 = safe_shrink_0((*sums_1)[1U].z, shrink_1, kernelContext_5);
                (*sums_1)[1U].z = _S12;
                float _S13 = safe_shrink_0((*sums_1)[1U].w, shrink_1, kernelContext_5);
                (*sums_1)[1U].w = _S13;
                break;
            }
            break;
        }
        break;
    }
    uint _S14 = query_0 * 33U + 4U * segment_0;
    float4 _S15 = (*kernelContext_5->tile_0)[_S14];
    float4 _S16 = (*kernelContext_5->tile_0)[_S14 + 33U];
    float4 _S17 = (*kernelContext_5->operands_0)[first_1];
    float4 _S18 = fma(float4((*kernelContext_5->tile_0)[_S14][0U]) , (*kernelContext_5->operands_0)[first_1], (*sums_1)[0U]);
    (*sums_1)[0U] = _S18;
    float4 _S19 = fma(float4(_S16[0U]) , _S17, (*sums_1)[1U]);
    (*sums_1)[1U] = _S19;
    float4 _S20 = (*kernelContext_5->operands_0)[first_1 + 16U];
    float4 _S21 = fma(float4(_S15[1U]) , (*kernelContext_5->operands_0)[first_1 + 16U], _S18);
    (*sums_1)[0U] = _S21;
    float4 _S22 = fma(float4(_S16[1U]) , _S20, _S19);
    (*sums_1)[1U] = _S22;
    float4 _S23 = (*kernelContext_5->operands_0)[first_1 + 32U];
    float4 _S24 = fma(float4(_S15[2U]) , (*kernelContext_5->operands_0)[first_1 + 32U], _S21);
    (*sums_1)[0U] = _S24;
    float4 _S25 = fma(float4(_S16[2U]) , _S23, _S22);
    (*sums_1)[1U] = _S25;
    float4 _S26 = (*kernelContext_5->operands_0)[first_1 + 48U];
    float4 _S27 = fma(float4(_S15[3U]) , (*kernelContext_5->operands_0)[first_1 + 48U], _S24);
    (*sums_1)[0U] = _S27;
    float4 _S28 = fma(float4(_S16[3U]) , _S26, _S25);
    (*sums_1)[1U] = _S28;
    uint at_0 = _S14 + 1U;
    float4 _S29 = (*kernelContext_5->tile_0)[at_0];
    float4 _S30 = (*kernelContext_5->tile_0)[at_0 + 33U];
    float4 _S31 = (*kernelContext_5->operands_0)[first_1 + 64U];
    float4 _S32 = fma(float4((*kernelContext_5->tile_0)[at_0][0U]) , (*kernelContext_5->operands_0)[first_1 + 64U], _S27);
    (*sums_1)[0U] = _S32;
    float4 _S33 = fma(float4(_S30[0U]) , _S31, _S28);
    (*sums_1)[1U] = _S33;
    float4 _S34 = (*kernelContext_5->operands_0)[first_1 + 80U];
    float4 _S35 = fma(float4(_S29[1U]) , (*kernelContext_5->operands_0)[first_1 + 80U], _S32);
    (*sums_1)[0U] = _S35;
    float4 _S36 = fma(float4(_S30[1U]) , _S34, _S33);
    (*sums_1)[1U] = _S36;
    float4 _S37 = (*kernelContext_5->operands_0)[first_1 + 96U];
    float4 _S38 = fma(float4(_S29[2U]) , (*kernelContext_5->operands_0)[first_1 + 96U], _S35);
    (*sums_1)[0U] = _S38;
    float4 _S39 = fma(float4(_S30[2U]) , _S37, _S36);
    (*sums_1)[1U] = _S39;
    float4 _S40 = (*kernelContext_5->operands_0)[first_1 + 112U];
    float4 _S41 = fma(float4(_S29[3U]) , (*kernelContext_5->operands_0)[first_1 + 112U], _S38);
    (*sums_1)[0U] = _S41;
    float4 _S42 = fma(float4(_S30[3U]) , _S40, _S39);
    (*sums_1)[1U] = _S42;
    uint at_1 = _S14 + 2U;
    float4 _S43 = (*kernelContext_5->tile_0)[at_1];
    float4 _S44 = (*kernelContext_5->tile_0)[at_1 + 33U];
    float4 _S45 = (*kernelContext_5->operands_0)[first_1 + 128U];
    float4 _S46 = fma(float4((*kernelContext_5->tile_0)[at_1][0U]) , (*kernelContext_5->operands_0)[first_1 + 128U], _S41);
    (*sums_1)[0U] = _S46;
    float4 _S47 = fma(float4(_S44[0U]) , _S45, _S42);
    (*sums_1)[1U] = _S47;
    float4 _S48 = (*kernelContext_5->operands_0)[first_1 + 144U];
    float4 _S49 = fma(float4(_S43[1U]) , (*kernelContext_5->operands_0)[first_1 + 144U], _S46);
    (*sums_1)[0U] = _S49;
    float4 _S50 = fma(float4(_S44[1U]) , _S48, _S47);
    (*sums_1)[1U] = _S50;
    float4 _S51 = (*kernelContext_5->operands_0)[first_1 + 160U];
    float4 _S52 = fma(float4(_S43[2U]) , (*kernelContext_5->operands_0)[first_1 + 160U], _S49);
    (*sums_1)[0U] = _S52;
    float4 _S53 = fma(float4(_S44[2U]) , _S51, _S50);
    (*sums_1)[1U] = _S53;
    float4 _S54 = (*kernelContext_5->operands_0)[first_1 + 176U];
    float4 _S55 = fma(float4(_S43[3U]) , (*kernelContext_5->operands_0)[first_1 + 176U], _S52);
    (*sums_1)[0U] = _S55;
    float4 _S56 = fma(float4(_S44[3U]) , _S54, _S53);
    (*sums_1)[1U] = _S56;
    uint at_2 = _S14 + 3U;
    float4 _S57 = (*kernelContext_5->tile_0)[at_2];
    float4 _S58 = (*kernelContext_5->tile_0)[at_2 + 33U];
    float4 _S59 = (*kernelContext_5->operands_0)[first_1 + 192U];
    float4 _S60 = fma(float4((*kernelContext_5->tile_0)[at_2][0U]) , (*kernelContext_5->operands_0)[first_1 + 192U], _S55);
    (*sums_1)[0U] = _S60;
    float4 _S61 = fma(float4(_S58[0U]) , _S59, _S56);
    (*sums_1)[1U] = _S61;
    float4 _S62 = (*kernelContext_5->operands_0)[first_1 + 208U];
    float4 _S63 = fma(float4(_S57[1U]) , (*kernelContext_5->operands_0)[first_1 + 208U], _S60);
    (*sums_1)[0U] = _S63;
    float4 _S64 = fma(float4(_S58[1U]) , _S62, _S61);
    (*sums_1)[1U] = _S64;
    float4 _S65 = (*kernelContext_5->operands_0)[first_1 + 224U];
    float4 _S66 = fma(float4(_S57[2U]) , (*kernelContext_5->operands_0)[first_1 + 224U], _S63);
    (*sums_1)[0U] = _S66;
    float4 _S67 = fma(float4(_S58[2U]) , _S65, _S64);
    (*sums_1)[1U] = _S67;
    float4 _S68 = (*kernelContext_5->operands_0)[first_1 + 240U];
    (*sums_1)[0U] = fma(float4(_S57[3U]) , (*kernelContext_5->operands_0)[first_1 + 240U], _S66);
    (*sums_1)[1U] = fma(float4(_S58[3U]) , _S68, _S67);
    return;
}

void add_values_0(const AttentionTask_0 thread* task_1, uint thread_0, uint start_0, KernelContext_0 thread* kernelContext_6)
{
    bool _S69;
    uint _S70 = thread_0 / 16U * 2U;
    uint _S71 = thread_0 % 16U;
    uint _S72 = task_1->end_0;
    uint _S73 = (min(128U, task_1->end_0 - start_0) + 32U - 1U) / 32U;
    bool _S74;
    if((task_1->is_fresh_0) != 0U)
    {
        _S74 = start_0 == (task_1->first_0);
    }
    else
    {
        _S74 = false;
    }
    ulong _S75;
    if((start_0 + 128U) < _S72)
    {
        _S75 = task_1->sums_0;
    }
    else
    {
        _S75 = task_1->out_0;
    }
    packed_float4 device* _S76 = (packed_float4 device*)_S75;
    uint first_2 = 0U;
    for(;;)
    {
        uint _S77 = task_1->value_size_0;
        if(first_2 < (task_1->value_size_0))
        {
        }
        else
        {
            break;
        }
        uint dimension_1 = first_2 + 4U * _S71;
        uint _S78 = (_S70 * _S77 + dimension_1) / 4U;
        bool _S79 = dimension_1 < _S77;
        float4 _S80 = float4(0.0) ;
        thread array<float4, int(2)> sums_2;
        sums_2[int(0)] = _S80;
        sums_2[int(1)] = _S80;
        for(;;)
        {
            for(;;)
            {
                for(;;)
                {
                    bool _S81;
                    if(_S74)
                    {
                        _S81 = true;
                    }
                    else
                    {
                        _S81 = !_S79;
                    }
                    bool _S82;
                    if(_S81)
                    {
                        _S82 = true;
                    }
                    else
                    {
                        _S82 = _S70 >= (task_1->count_0);
                    }
                    if(_S82)
                    {
                        break;
                    }
                    sums_2[0U] = float4(*((packed_float4 device*)task_1->sums_0 + _S78 + 0U)) ;
                    break;
                }
                break;
            }
            for(;;)
            {
                for(;;)
                {
                    bool _S83;
                    if(_S74)
                    {
                        _S83 = true;
                    }
                    else
                    {
                        _S83 = !_S79;
                    }
                    bool _S84;
                    if(_S83)
                    {
                        _S84 = true;
                    }
                    else
                    {
                        _S84 = (_S70 + 1U) >= (task_1->count_0);
                    }
                    if(_S84)
                    {
                        break;
                    }
                    sums_2[1U] = float4(*((packed_float4 device*)task_1->sums_0 + _S78 + _S77 / 4U)) ;
                    break;
                }
                break;
            }
            break;
        }
        uint page_0 = 0U;
        for(;;)
        {
            if(page_0 < _S73)
            {
            }
            else
            {
                break;
            }
            thread array<float4, int(2)> values_0;
            values_0[int(0)] = _S80;
            values_0[int(1)] = _S80;
            uint _S85 = start_0 + page_0 * 32U;
            uint position_2 = _S85 + thread_0 / 16U;
            if(_S79)
            {
                float4 _S86 = LatentCache_read_values_0(task_1, position_2, dimension_1, kernelContext_6);
                values_0[0U] = _S86;
            }
            uint position_3 = _S85 + 16U + thread_0 / 16U;
            if(_S79)
            {
                float4 _S87 = LatentCache_read_values_0(task_1, position_3, dimension_1, kernelContext_6);
                values_0[1U] = _S87;
            }
            threadgroup_barrier(mem_flags::mem_threadgroup);
            (*kernelContext_6->operands_0)[thread_0] = values_0[0U];
            (*kernelContext_6->operands_0)[256U + thread_0] = values_0[1U];
            threadgroup_barrier(mem_flags::mem_threadgroup);
            uint i_0 = 0U;
            for(;;)
            {
                if(i_0 < 2U)
                {
                }
                else
                {
                    break;
                }
                add_segment_0(_S70, 2U * page_0 + i_0, 256U * i_0 + _S71, &sums_2, kernelContext_6);
                i_0 = i_0 + 1U;
            }
            page_0 = page_0 + 1U;
        }
        for(;;)
        {
            for(;;)
            {
                for(;;)
                {
                    bool _S88 = !_S79;
                    _S69 = _S88;
                    bool _S89;
                    if(_S88)
                    {
                        _S89 = true;
                    }
                    else
                    {
                        _S89 = _S70 >= (task_1->count_0);
                    }
                    if(_S89)
                    {
                        break;
                    }
                    *(_S76 + _S78 + 0U) = packed_float4(sums_2[0U]) ;
                    break;
                }
                break;
            }
            for(;;)
            {
                for(;;)
                {
                    bool _S90;
                    if(_S69)
                    {
                        _S90 = true;
                    }
                    else
                    {
                        _S90 = (_S70 + 1U) >= (task_1->count_0);
                    }
                    if(_S90)
                    {
                        break;
                    }
                    *(_S76 + _S78 + _S77 / 4U) = packed_float4(sums_2[1U]) ;
                    break;
                }
                break;
            }
            break;
        }
        first_2 = first_2 + 64U;
    }
    return;
}

void add_weights_0(uint thread_1, float2 thread* totals_0, KernelContext_0 thread* kernelContext_7)
{
    uint _S91 = thread_1 / 8U;
    uint segment_1 = 0U;
    for(;;)
    {
        if(segment_1 < 8U)
        {
        }
        else
        {
            break;
        }
        uint at_3 = _S91 * 33U + 4U * segment_1;
        float shrink_2 = (*kernelContext_7->shrinks_0)[_S91 * 8U + segment_1];
        float _S92 = safe_shrink_0((*totals_0).x, (*kernelContext_7->shrinks_0)[_S91 * 8U + segment_1], kernelContext_7);
        float _S93 = safe_shrink_0((*totals_0).y, shrink_2, kernelContext_7);
        *totals_0 = float2(_S92, _S93);
        float _S94 = (*totals_0).x + (*kernelContext_7->tile_0)[at_3].x;
        (*totals_0).x = _S94;
        float _S95 = _S94 + (*kernelContext_7->tile_0)[at_3].y;
        (*totals_0).x = _S95;
        float _S96 = _S95 + (*kernelContext_7->tile_0)[at_3].z;
        (*totals_0).x = _S96;
        float _S97 = _S96 + (*kernelContext_7->tile_0)[at_3].w;
        (*totals_0).x = _S97;
        float _S98 = _S97 + (*kernelContext_7->tile_0)[at_3 + 1U].x;
        (*totals_0).x = _S98;
        float _S99 = _S98 + (*kernelContext_7->tile_0)[at_3 + 1U].y;
        (*totals_0).x = _S99;
        float _S100 = _S99 + (*kernelContext_7->tile_0)[at_3 + 1U].z;
        (*totals_0).x = _S100;
        float _S101 = _S100 + (*kernelContext_7->tile_0)[at_3 + 1U].w;
        (*totals_0).x = _S101;
        float _S102 = _S101 + (*kernelContext_7->tile_0)[at_3 + 2U].x;
        (*totals_0).x = _S102;
        float _S103 = _S102 + (*kernelContext_7->tile_0)[at_3 + 2U].y;
        (*totals_0).x = _S103;
        float _S104 = _S103 + (*kernelContext_7->tile_0)[at_3 + 2U].z;
        (*totals_0).x = _S104;
        float _S105 = _S104 + (*kernelContext_7->tile_0)[at_3 + 2U].w;
        (*totals_0).x = _S105;
        float _S106 = _S105 + (*kernelContext_7->tile_0)[at_3 + 3U].x;
        (*totals_0).x = _S106;
        float _S107 = _S106 + (*kernelContext_7->tile_0)[at_3 + 3U].y;
        (*totals_0).x = _S107;
        float _S108 = _S107 + (*kernelContext_7->tile_0)[at_3 + 3U].z;
        (*totals_0).x = _S108;
        (*totals_0).x = _S108 + (*kernelContext_7->tile_0)[at_3 + 3U].w;
        segment_1 = segment_1 + 1U;
    }
    return;
}

float softmax_exp_0(float x_0)
{
    if(x_0 < -32.0)
    {
        return 0.0;
    }
    uint rounded_0 = (as_type<uint>((fma(x_0, (as_type<float>((int(1069066811)))), (as_type<float>((1262485504U)))))));
    float twos_0 = float(int(rounded_0 - 1262485504U));
    float _S109 = fma(twos_0, (as_type<float>((3049242254U))), fma(twos_0, (as_type<float>((3207688704U))), x_0));
    float _S110 = (as_type<float>((int(985008993))));
    float _S111 = (as_type<float>((1065353216U)));
    return fma(fma(fma(fma(fma(fma(_S110, _S109, (as_type<float>((1007192201U)))), _S109, (as_type<float>((1026206379U)))), _S109, (as_type<float>((1042983595U)))), _S109, (as_type<float>((1056964608U)))), _S109, _S111), _S109, _S111) * (as_type<float>(((rounded_0 + 127U) << 23U)));
}

void soften_tile_0(uint thread_2, float thread* reference_0, KernelContext_0 thread* kernelContext_8)
{
    uint own_0 = thread_2 % 8U;
    uint at_4 = thread_2 / 8U * 33U + 4U * own_0;
    float4 most_0 = max(max((*kernelContext_8->tile_0)[at_4], (*kernelContext_8->tile_0)[at_4 + 1U]), max((*kernelContext_8->tile_0)[at_4 + 2U], (*kernelContext_8->tile_0)[at_4 + 3U]));
    (*kernelContext_8->largest_scores_0)[thread_2] = max(max(most_0.x, most_0.y), max(most_0.z, most_0.w));
    threadgroup_barrier(mem_flags::mem_threadgroup);
    float before_0 = 0.0;
    float after_0 = 0.0;
    uint segment_2 = 0U;
    for(;;)
    {
        if(segment_2 < 8U)
        {
        }
        else
        {
            break;
        }
        uint first_3 = thread_2 - own_0 + segment_2;
        float _S112 = max((*kernelContext_8->largest_scores_0)[first_3], (*kernelContext_8->largest_scores_0)[first_3 + 1U - 1U]);
        float moved_0;
        if((_S112 - *reference_0) > 0.0)
        {
            moved_0 = _S112;
        }
        else
        {
            moved_0 = *reference_0;
        }
        if(segment_2 <= own_0)
        {
            float _S113;
            if(segment_2 == own_0)
            {
                _S113 = *reference_0;
            }
            else
            {
                _S113 = moved_0;
            }
            before_0 = _S113;
            after_0 = moved_0;
        }
        *reference_0 = moved_0;
        segment_2 = segment_2 + 1U;
    }
    (*kernelContext_8->shrinks_0)[thread_2] = softmax_exp_0(before_0 - after_0);
    uint i_1 = at_4;
    for(;;)
    {
        if(i_1 < (at_4 + 4U))
        {
        }
        else
        {
            break;
        }
        float4 x_1 = (*kernelContext_8->tile_0)[i_1] - float4(after_0) ;
        (*kernelContext_8->tile_0)[i_1] = float4(softmax_exp_0(x_1.x), softmax_exp_0(x_1.y), softmax_exp_0(x_1.z), softmax_exp_0(x_1.w));
        i_1 = i_1 + 1U;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}

void LatentCache_read_keys_0(const AttentionTask_0 thread* task_2, uint position_4, uint dimension_2, array<float4, int(4)> thread* keys_0, KernelContext_0 thread* kernelContext_9)
{
    thread array<float4, int(4)> entries_0;
    float4 _S114 = LatentCache_read_values_0(task_2, position_4, dimension_2, kernelContext_9);
    entries_0[0U] = _S114;
    float4 _S115 = LatentCache_read_values_0(task_2, position_4 + 1U, dimension_2, kernelContext_9);
    entries_0[1U] = _S115;
    float4 _S116 = LatentCache_read_values_0(task_2, position_4 + 2U, dimension_2, kernelContext_9);
    entries_0[2U] = _S116;
    float4 _S117 = LatentCache_read_values_0(task_2, position_4 + 3U, dimension_2, kernelContext_9);
    entries_0[3U] = _S117;
    (*keys_0)[0U] = float4(entries_0[int(0)].x, entries_0[int(1)].x, entries_0[int(2)].x, entries_0[int(3)].x);
    (*keys_0)[1U] = float4(entries_0[int(0)].y, entries_0[int(1)].y, entries_0[int(2)].y, entries_0[int(3)].y);
    (*keys_0)[2U] = float4(entries_0[int(0)].z, entries_0[int(1)].z, entries_0[int(2)].z, entries_0[int(3)].z);
    (*keys_0)[3U] = float4(entries_0[int(0)].w, entries_0[int(1)].w, entries_0[int(2)].w, entries_0[int(3)].w);
    return;
}

float safe_float_1(uint bits_4, KernelContext_0 thread* kernelContext_10)
{
    require_within_0(bits_4, int(-32), int(32), kernelContext_10);
    return (as_type<float>((bits_4)));
}

void require_within_1(uint bits_5, int low_2, int high_2, KernelContext_0 thread* kernelContext_11)
{
    kernelContext_11->has_met_hazard_0 = (kernelContext_11->has_met_hazard_0) | (((bits_5 << 1U) != 0U) & (is_outside_0(bits_5, low_2, high_2)));
    return;
}

bool LatentCache_sees_0(const AttentionTask_0 thread* task_3, uint query_1, uint position_5)
{
    return position_5 < (task_3->end_0);
}

void score_tile_0(const AttentionTask_0 thread* task_4, uint thread_3, uint start_1, KernelContext_0 thread* kernelContext_12)
{
    uint column_0 = thread_3 % 32U;
    uint _S118 = thread_3 / 32U * 4U;
    uint _S119 = start_1 + 4U * column_0;
    uint _S120 = min(thread_3 / 8U, task_4->count_0 - 1U);
    float4 _S121 = float4(0.0) ;
    thread array<float4, int(4)> sums_3;
    sums_3[int(0)] = _S121;
    sums_3[int(1)] = _S121;
    sums_3[int(2)] = _S121;
    sums_3[int(3)] = _S121;
    uint first_4 = 0U;
    for(;;)
    {
        uint _S122 = task_4->key_size_0;
        if(first_4 < (task_4->key_size_0))
        {
        }
        else
        {
            break;
        }
        thread array<float4, int(4)> keys_1;
        LatentCache_read_keys_0(task_4, _S119, first_4 + _S118, &keys_1, kernelContext_12);
        float4 _S123 = safe_floats_0(load_words_0(task_4->queries_0 + ulong(4U * (_S120 * _S122 + first_4 + thread_3 % 8U * 4U))), kernelContext_12);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        (*kernelContext_12->tile_0)[_S118 * 33U + column_0] = keys_1[0U];
        uint _S124 = _S118 + 1U;
        (*kernelContext_12->tile_0)[_S124 * 33U + column_0] = keys_1[1U];
        uint _S125 = _S118 + 2U;
        (*kernelContext_12->tile_0)[_S125 * 33U + column_0] = keys_1[2U];
        uint _S126 = _S118 + 3U;
        (*kernelContext_12->tile_0)[_S126 * 33U + column_0] = keys_1[3U];
        (*kernelContext_12->operands_0)[thread_3] = _S123;
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint four_0 = 0U;
        for(;;)
        {
            if(four_0 < 8U)
            {
            }
            else
            {
                break;
            }
            thread array<float4, int(4)> queries_1;
            queries_1[0U] = (*kernelContext_12->operands_0)[_S118 * 8U + four_0];
            queries_1[1U] = (*kernelContext_12->operands_0)[_S124 * 8U + four_0];
            queries_1[2U] = (*kernelContext_12->operands_0)[_S125 * 8U + four_0];
            queries_1[3U] = (*kernelContext_12->operands_0)[_S126 * 8U + four_0];
            uint _S127 = 4U * four_0;
            float4 _S128 = (*kernelContext_12->tile_0)[_S127 * 33U + column_0];
            float4 _S129 = fma(float4(queries_1[0U].x) , (*kernelContext_12->tile_0)[_S127 * 33U + column_0], sums_3[0U]);
            sums_3[0U] = _S129;
            float4 _S130 = fma(float4(queries_1[1U].x) , _S128, sums_3[1U]);
            sums_3[1U] = _S130;
            float4 _S131 = fma(float4(queries_1[2U].x) , _S128, sums_3[2U]);
            sums_3[2U] = _S131;
            float4 _S132 = fma(float4(queries_1[3U].x) , _S128, sums_3[3U]);
            sums_3[3U] = _S132;
            float4 _S133 = (*kernelContext_12->tile_0)[(_S127 + 1U) * 33U + column_0];
            float4 _S134 = fma(float4(queries_1[0U].y) , (*kernelContext_12->tile_0)[(_S127 + 1U) * 33U + column_0], _S129);
            sums_3[0U] = _S134;
            float4 _S135 = fma(float4(queries_1[1U].y) , _S133, _S130);
            sums_3[1U] = _S135;
            float4 _S136 = fma(float4(queries_1[2U].y) , _S133, _S131);
            sums_3[2U] = _S136;
            float4 _S137 = fma(float4(queries_1[3U].y) , _S133, _S132);
            sums_3[3U] = _S137;
            float4 _S138 = (*kernelContext_12->tile_0)[(_S127 + 2U) * 33U + column_0];
            float4 _S139 = fma(float4(queries_1[0U].z) , (*kernelContext_12->tile_0)[(_S127 + 2U) * 33U + column_0], _S134);
            sums_3[0U] = _S139;
            float4 _S140 = fma(float4(queries_1[1U].z) , _S138, _S135);
            sums_3[1U] = _S140;
            float4 _S141 = fma(float4(queries_1[2U].z) , _S138, _S136);
            sums_3[2U] = _S141;
            float4 _S142 = fma(float4(queries_1[3U].z) , _S138, _S137);
            sums_3[3U] = _S142;
            float4 _S143 = (*kernelContext_12->tile_0)[(_S127 + 3U) * 33U + column_0];
            sums_3[0U] = fma(float4(queries_1[0U].w) , (*kernelContext_12->tile_0)[(_S127 + 3U) * 33U + column_0], _S139);
            sums_3[1U] = fma(float4(queries_1[1U].w) , _S143, _S140);
            sums_3[2U] = fma(float4(queries_1[2U].w) , _S143, _S141);
            sums_3[3U] = fma(float4(queries_1[3U].w) , _S143, _S142);
            four_0 = four_0 + 1U;
        }
        first_4 = first_4 + 32U;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    float _S144 = safe_float_1((as_type<uint>((task_4->scale_0))), kernelContext_12);
    require_within_1((as_type<uint>((sums_3[0U].x))), int(-64), int(64), kernelContext_12);
    thread float4 scores_0;
    bool _S145 = LatentCache_sees_0(task_4, _S118, _S119);
    float _S146;
    if(_S145)
    {
        _S146 = sums_3[0U].x * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_0.x = _S146;
    require_within_1((as_type<uint>((sums_3[0U].y))), int(-64), int(64), kernelContext_12);
    uint _S147 = _S119 + 1U;
    bool _S148 = LatentCache_sees_0(task_4, _S118, _S147);
    if(_S148)
    {
        _S146 = sums_3[0U].y * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_0.y = _S146;
    require_within_1((as_type<uint>((sums_3[0U].z))), int(-64), int(64), kernelContext_12);
    uint _S149 = _S119 + 2U;
    bool _S150 = LatentCache_sees_0(task_4, _S118, _S149);
    if(_S150)
    {
        _S146 = sums_3[0U].z * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_0.z = _S146;
    require_within_1((as_type<uint>((sums_3[0U].w))), int(-64), int(64), kernelContext_12);
    uint _S151 = _S119 + 3U;
    bool _S152 = LatentCache_sees_0(task_4, _S118, _S151);
    if(_S152)
    {
        _S146 = sums_3[0U].w * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_0.w = _S146;
    (*kernelContext_12->tile_0)[_S118 * 33U + column_0] = scores_0;
    require_within_1((as_type<uint>((sums_3[1U].x))), int(-64), int(64), kernelContext_12);
    thread float4 scores_1;
    uint _S153 = _S118 + 1U;
    bool _S154 = LatentCache_sees_0(task_4, _S153, _S119);
    if(_S154)
    {
        _S146 = sums_3[1U].x * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_1.x = _S146;
    require_within_1((as_type<uint>((sums_3[1U].y))), int(-64), int(64), kernelContext_12);
    bool _S155 = LatentCache_sees_0(task_4, _S153, _S147);
    if(_S155)
    {
        _S146 = sums_3[1U].y * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_1.y = _S146;
    require_within_1((as_type<uint>((sums_3[1U].z))), int(-64), int(64), kernelContext_12);
    bool _S156 = LatentCache_sees_0(task_4, _S153, _S149);
    if(_S156)
    {
        _S146 = sums_3[1U].z * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_1.z = _S146;
    require_within_1((as_type<uint>((sums_3[1U].w))), int(-64), int(64), kernelContext_12);
    bool _S157 = LatentCache_sees_0(task_4, _S153, _S151);
    if(_S157)
    {
        _S146 = sums_3[1U].w * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_1.w = _S146;
    (*kernelContext_12->tile_0)[_S153 * 33U + column_0] = scores_1;
    require_within_1((as_type<uint>((sums_3[2U].x))), int(-64), int(64), kernelContext_12);
    thread float4 scores_2;
    uint _S158 = _S118 + 2U;
    bool _S159 = LatentCache_sees_0(task_4, _S158, _S119);
    if(_S159)
    {
        _S146 = sums_3[2U].x * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_2.x = _S146;
    require_within_1((as_type<uint>((sums_3[2U].y))), int(-64), int(64), kernelContext_12);
    bool _S160 = LatentCache_sees_0(task_4, _S158, _S147);
    if(_S160)
    {
        _S146 = sums_3[2U].y * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_2.y = _S146;
    require_within_1((as_type<uint>((sums_3[2U].z))), int(-64), int(64), kernelContext_12);
    bool _S161 = LatentCache_sees_0(task_4, _S158, _S149);
    if(_S161)
    {
        _S146 = sums_3[2U].z * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_2.z = _S146;
    require_within_1((as_type<uint>((sums_3[2U].w))), int(-64), int(64), kernelContext_12);
    bool _S162 = LatentCache_sees_0(task_4, _S158, _S151);
    if(_S162)
    {
        _S146 = sums_3[2U].w * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_2.w = _S146;
    (*kernelContext_12->tile_0)[_S158 * 33U + column_0] = scores_2;
    require_within_1((as_type<uint>((sums_3[3U].x))), int(-64), int(64), kernelContext_12);
    thread float4 scores_3;
    uint _S163 = _S118 + 3U;
    bool _S164 = LatentCache_sees_0(task_4, _S163, _S119);
    if(_S164)
    {
        _S146 = sums_3[3U].x * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_3.x = _S146;
    require_within_1((as_type<uint>((sums_3[3U].y))), int(-64), int(64), kernelContext_12);
    bool _S165 = LatentCache_sees_0(task_4, _S163, _S147);
    if(_S165)
    {
        _S146 = sums_3[3U].y * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_3.y = _S146;
    require_within_1((as_type<uint>((sums_3[3U].z))), int(-64), int(64), kernelContext_12);
    bool _S166 = LatentCache_sees_0(task_4, _S163, _S149);
    if(_S166)
    {
        _S146 = sums_3[3U].z * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_3.z = _S146;
    require_within_1((as_type<uint>((sums_3[3U].w))), int(-64), int(64), kernelContext_12);
    bool _S167 = LatentCache_sees_0(task_4, _S163, _S151);
    if(_S167)
    {
        _S146 = sums_3[3U].w * _S144;
    }
    else
    {
        _S146 = -3.00000000549775576e+38;
    }
    scores_3.w = _S146;
    (*kernelContext_12->tile_0)[_S163 * 33U + column_0] = scores_3;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}

struct Softmax_0
{
    array<float, int(16)> totals_1;
    float reference_1;
};

void run_attention_0(const AttentionTask_0 thread* task_5, uint thread_4, KernelContext_0 thread* kernelContext_13)
{
    uint query_2 = thread_4 / 8U;
    uint own_1 = thread_4 % 8U;
    uint _S168 = task_5->count_0;
    Softmax_0 device* softmax_0 = (Softmax_0 device*)task_5->softmaxes_0 + min(query_2, task_5->count_0 - 1U);
    thread float reference_2 = -1.00000001504746622e+30;
    thread float2 totals_2 = float2(int2(int(0)) );
    if((task_5->is_fresh_0) == 0U)
    {
        reference_2 = softmax_0->reference_1;
        uint _S169 = 2U * own_1;
        totals_2 = float2(softmax_0->totals_1[_S169], softmax_0->totals_1[_S169 + 1U]);
    }
    uint start_2 = task_5->first_0;
    for(;;)
    {
        if(start_2 < (task_5->end_0))
        {
        }
        else
        {
            break;
        }
        score_tile_0(task_5, thread_4, start_2, kernelContext_13);
        soften_tile_0(thread_4, &reference_2, kernelContext_13);
        add_weights_0(thread_4, &totals_2, kernelContext_13);
        add_values_0(task_5, thread_4, start_2, kernelContext_13);
        start_2 = start_2 + 128U;
    }
    if(query_2 >= _S168)
    {
        return;
    }
    uint _S170 = 2U * own_1;
    softmax_0->totals_1[_S170] = totals_2.x;
    softmax_0->totals_1[_S170 + 1U] = totals_2.y;
    if(own_1 == 0U)
    {
        softmax_0->reference_1 = reference_2;
    }
    return;
}

struct Mark_0
{
    uint is_claimed_1;
    uint progress_0;
};

bool begin_task_0(uint task_6, uint thread_5, KernelContext_0 thread* kernelContext_14)
{
    if(thread_5 == 0U)
    {
        Mark_0 device* mark_0 = (Mark_0 device*)kernelContext_14->launch_0->marks_0 + task_6;
        uint _S171 = mark_0->is_claimed_1;
        *kernelContext_14->is_claimed_0 = mark_0->is_claimed_1;
        if(_S171 == 0U)
        {
            mark_0->progress_0 = 1U;
        }
        atomic_store_explicit(kernelContext_14->declines_0, 0U, memory_order_relaxed);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return (*kernelContext_14->is_claimed_0) == 0U;
}

void end_task_0(uint task_7, uint thread_6, KernelContext_0 thread* kernelContext_15)
{
    if(kernelContext_15->has_met_hazard_0)
    {
        uint _S172 = atomic_fetch_or_explicit(kernelContext_15->declines_0, 1U, memory_order_relaxed);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if(thread_6 == 0U)
    {
        uint _S173 = atomic_load_explicit(kernelContext_15->declines_0, memory_order_relaxed);
        uint _S174;
        if(_S173 != 0U)
        {
            _S174 = 3U;
        }
        else
        {
            _S174 = 2U;
        }
        ((Mark_0 device*)kernelContext_15->launch_0->marks_0 + task_7)->progress_0 = _S174;
    }
    return;
}

[[kernel]] void attend_latent(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 group_1 [[threadgroup_position_in_grid]], Launch_0 constant* launch_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_16;
    (&kernelContext_16)->launch_0 = launch_1;
    threadgroup uint is_claimed_2;
    (&kernelContext_16)->is_claimed_0 = &is_claimed_2;
    threadgroup atomic<uint> declines_1;
    (&kernelContext_16)->declines_0 = &declines_1;
    threadgroup array<float4, int(512)> operands_1;
    (&kernelContext_16)->operands_0 = &operands_1;
    threadgroup array<float, int(256)> shrinks_1;
    (&kernelContext_16)->shrinks_0 = &shrinks_1;
    threadgroup array<float4, int(1056)> tile_1;
    (&kernelContext_16)->tile_0 = &tile_1;
    threadgroup array<float, int(256)> largest_scores_1;
    (&kernelContext_16)->largest_scores_0 = &largest_scores_1;
    (&kernelContext_16)->has_met_hazard_0 = false;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    uint _S175 = group_1.x;
    bool _S176 = begin_task_0(_S175, sv_groupindex_0, &kernelContext_16);
    if(!_S176)
    {
        return;
    }
    thread AttentionTask_0 _S177 = *((AttentionTask_0 device*)(&kernelContext_16)->launch_0->tasks_0 + _S175);
    run_attention_0(&_S177, sv_groupindex_0, &kernelContext_16);
    end_task_0(_S175, sv_groupindex_0, &kernelContext_16);
    return;
}

