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

float safe_half_0(uint bits_4, KernelContext_0 thread* kernelContext_3)
{
    uint magnitude_0 = bits_4 & 32767U;
    kernelContext_3->has_met_hazard_0 = (kernelContext_3->has_met_hazard_0) | (magnitude_0 >= 31744U);
    uint subnormal_0 = (as_type<uint>((float(magnitude_0) * (as_type<float>((int(864026624)))))));
    uint normal_0 = (magnitude_0 << 13U) + 939524096U;
    uint _S5;
    if(magnitude_0 < 1024U)
    {
        _S5 = subnormal_0;
    }
    else
    {
        _S5 = normal_0;
    }
    return (as_type<float>((_S5 | ((bits_4 & 32768U) << 16U))));
}

float4 PagedCache_read_0(const AttentionTask_0 thread* task_0, uint position_1, uint index_0, int count_1, KernelContext_0 thread* kernelContext_4)
{
    if(count_1 <= int(0))
    {
        return float4(int4(int(0)) );
    }
    uint at_0 = (position_1 - task_0->first_0) / 32U * 2U * 32U * task_0->key_size_0 + index_0;
    uint4 _S6 = uint4((int4(int(0), int(1), int(2), int(3)) - int4(count_1) ) >> (uint4(31U) ));
    if((task_0->has_halves_0) == 0U)
    {
        float4 _S7 = safe_floats_0((load_words_0(task_0->cache_0 + ulong(4U * at_0))) & _S6, kernelContext_4);
        return _S7;
    }
    uint2 _S8 = uint2(*(packed_uint2 device*)(task_0->cache_0 + ulong(2U * at_0))) ;
    uint _S9 = _S8.x;
    uint _S10 = _S8.y;
    uint4 bits_5 = uint4(_S9, _S9 >> 16U, _S10, _S10 >> 16U) & _S6;
    float _S11 = safe_half_0(bits_5.x, kernelContext_4);
    float _S12 = safe_half_0(bits_5.y, kernelContext_4);
    float _S13 = safe_half_0(bits_5.z, kernelContext_4);
    float _S14 = safe_half_0(bits_5.w, kernelContext_4);
    return float4(_S11, _S12, _S13, _S14);
}

float4 PagedCache_read_values_0(const AttentionTask_0 thread* task_1, uint position_2, uint dimension_0, KernelContext_0 thread* kernelContext_5)
{
    uint _S15 = 32U * (task_1->key_size_0 + dimension_0 / 32U * 32U + position_2 % 32U) + dimension_0 % 32U;
    int _S16;
    if(position_2 < (task_1->end_0))
    {
        _S16 = int(4);
    }
    else
    {
        _S16 = int(0);
    }
    float4 _S17 = PagedCache_read_0(task_1, position_2, _S15, _S16, kernelContext_5);
    return _S17;
}

float safe_shrink_0(float sum_0, float factor_0, KernelContext_0 thread* kernelContext_6)
{
    float shrunk_0 = sum_0 * factor_0;
    kernelContext_6->has_met_hazard_0 = (kernelContext_6->has_met_hazard_0) | (((sum_0 != 0.0) & (factor_0 != 0.0)) & (is_outside_0((as_type<uint>((shrunk_0))), int(-103), int(128))));
    return shrunk_0;
}

void add_segment_0(uint query_0, uint segment_0, uint first_1, array<float4, int(2)> thread* sums_1, KernelContext_0 thread* kernelContext_7)
{
    for(;;)
    {
        for(;;)
        {
            for(;;)
            {
                float shrink_0 = (*kernelContext_7->shrinks_0)[query_0 * 8U + segment_0];
                if(((*kernelContext_7->shrinks_0)[query_0 * 8U + segment_0]) == 1.0)
                {
                    break;
                }
                float _S18 = safe_shrink_0((*sums_1)[0U].x, shrink_0, kernelContext_7);
                (*sums_1)[0U].x = _S18;
                float _S19 = safe_shrink_0((*sums_1)[0U].y, shrink_0, kernelContext_7);
                (*sums_1)[0U].y = _S19;
                float _S20 = safe_shrink_0((*sums_1)[0U].z, shrink_0, kernelContext_7);
                (*sums_1)[0U].z = _S20;
                float _S21 = safe_shrink_0((*sums_1)[0U].w, shrink_0, kernelContext_7);
                (*sums_1)[0U].w = _S21;
                break;
            }
            break;
        }
        for(;;)
        {
            for(;;)
            {
                float shrink_1 = (*kernelContext_7->shrinks_0)[(query_0 + 1U) * 8U + segment_0];
                if(((*kernelContext_7->shrinks_0)[(query_0 + 1U) * 8U + segment_0]) == 1.0)
                {
                    break;
                }
                float _S22 = safe_shrink_0((*sums_1)[1U].x, shrink_1, kernelContext_7);
                (*sums_1)[1U].x = _S22;
                float _S23 = safe_shrink_0((*sums_1)[1U].y, shrink_1, kernelContext_7);
                (*sums_1)[1U].y = _S23;
                float _S24 = safe_shrink_0((*sums_1)[1U].z, shrink_1, kernelContext_7);
                (*sums_1)[1U].z = _S24;
                float _S25 = safe_shrink_0((*sums_1)[1U].w, shrink_1, kernelContext_7);
                (*sums_1)[1U].w = _S25;
                break;
            }
            break;
        }
        break;
    }
    uint _S26 = query_0 * 33U + 4U * segment_0;
    float4 _S27 = (*kernelContext_7->tile_0)[_S26];
    float4 _S28 = (*kernelContext_7->tile_0)[_S26 + 33U];
    float4 _S29 = (*kernelContext_7->operands_0)[first_1];
    float4 _S30 = fma(float4((*kernelContext_7->tile_0)[_S26][0U]) , (*kernelContext_7->operands_0)[first_1], (*sums_1)[0U]);
    (*sums_1)[0U] = _S30;
    float4 _S31 = fma(float4(_S28[0U]) , _S29, (*sums_1)[1U]);
    (*sums_1)[1U] = _S31;
    float4 _S32 = (*kernelContext_7->operands_0)[first_1 + 16U];
    float4 _S33 = fma(float4(_S27[1U]) , (*kernelContext_7->operands_0)[first_1 + 16U], _S30);
    (*sums_1)[0U] = _S33;
    float4 _S34 = fma(float4(_S28[1U]) , _S32, _S31);
    (*sums_1)[1U] = _S34;
    float4 _S35 = (*kernelContext_7->operands_0)[first_1 + 32U];
    float4 _S36 = fma(float4(_S27[2U]) , (*kernelContext_7->operands_0)[first_1 + 32U], _S33);
    (*sums_1)[0U] = _S36;
    float4 _S37 = fma(float4(_S28[2U]) , _S35, _S34);
    (*sums_1)[1U] = _S37;
    float4 _S38 = (*kernelContext_7->operands_0)[first_1 + 48U];
    float4 _S39 = fma(float4(_S27[3U]) , (*kernelContext_7->operands_0)[first_1 + 48U], _S36);
    (*sums_1)[0U] = _S39;
    float4 _S40 = fma(float4(_S28[3U]) , _S38, _S37);
    (*sums_1)[1U] = _S40;
    uint at_1 = _S26 + 1U;
    float4 _S41 = (*kernelContext_7->tile_0)[at_1];
    float4 _S42 = (*kernelContext_7->tile_0)[at_1 + 33U];
    float4 _S43 = (*kernelContext_7->operands_0)[first_1 + 64U];
    float4 _S44 = fma(float4((*kernelContext_7->tile_0)[at_1][0U]) , (*kernelContext_7->operands_0)[first_1 + 64U], _S39);
    (*sums_1)[0U] = _S44;
    float4 _S45 = fma(float4(_S42[0U]) , _S43, _S40);
    (*sums_1)[1U] = _S45;
    float4 _S46 = (*kernelContext_7->operands_0)[first_1 + 80U];
    float4 _S47 = fma(float4(_S41[1U]) , (*kernelContext_7->operands_0)[first_1 + 80U], _S44);
    (*sums_1)[0U] = _S47;
    float4 _S48 = fma(float4(_S42[1U]) , _S46, _S45);
    (*sums_1)[1U] = _S48;
    float4 _S49 = (*kernelContext_7->operands_0)[first_1 + 96U];
    float4 _S50 = fma(float4(_S41[2U]) , (*kernelContext_7->operands_0)[first_1 + 96U], _S47);
    (*sums_1)[0U] = _S50;
    float4 _S51 = fma(float4(_S42[2U]) , _S49, _S48);
    (*sums_1)[1U] = _S51;
    float4 _S52 = (*kernelContext_7->operands_0)[first_1 + 112U];
    float4 _S53 = fma(float4(_S41[3U]) , (*kernelContext_7->operands_0)[first_1 + 112U], _S50);
    (*sums_1)[0U] = _S53;
    float4 _S54 = fma(float4(_S42[3U]) , _S52, _S51);
    (*sums_1)[1U] = _S54;
    uint at_2 = _S26 + 2U;
    float4 _S55 = (*kernelContext_7->tile_0)[at_2];
    float4 _S56 = (*kernelContext_7->tile_0)[at_2 + 33U];
    float4 _S57 = (*kernelContext_7->operands_0)[first_1 + 128U];
    float4 _S58 = fma(float4((*kernelContext_7->tile_0)[at_2][0U]) , (*kernelContext_7->operands_0)[first_1 + 128U], _S53);
    (*sums_1)[0U] = _S58;
    float4 _S59 = fma(float4(_S56[0U]) , _S57, _S54);
    (*sums_1)[1U] = _S59;
    float4 _S60 = (*kernelContext_7->operands_0)[first_1 + 144U];
    float4 _S61 = fma(float4(_S55[1U]) , (*kernelContext_7->operands_0)[first_1 + 144U], _S58);
    (*sums_1)[0U] = _S61;
    float4 _S62 = fma(float4(_S56[1U]) , _S60, _S59);
    (*sums_1)[1U] = _S62;
    float4 _S63 = (*kernelContext_7->operands_0)[first_1 + 160U];
    float4 _S64 = fma(float4(_S55[2U]) , (*kernelContext_7->operands_0)[first_1 + 160U], _S61);
    (*sums_1)[0U] = _S64;
    float4 _S65 = fma(float4(_S56[2U]) , _S63, _S62);
    (*sums_1)[1U] = _S65;
    float4 _S66 = (*kernelContext_7->operands_0)[first_1 + 176U];
    float4 _S67 = fma(float4(_S55[3U]) , (*kernelContext_7->operands_0)[first_1 + 176U], _S64);
    (*sums_1)[0U] = _S67;
    float4 _S68 = fma(float4(_S56[3U]) , _S66, _S65);
    (*sums_1)[1U] = _S68;
    uint at_3 = _S26 + 3U;
    float4 _S69 = (*kernelContext_7->tile_0)[at_3];
    float4 _S70 = (*kernelContext_7->tile_0)[at_3 + 33U];
    float4 _S71 = (*kernelContext_7->operands_0)[first_1 + 192U];
    float4 _S72 = fma(float4((*kernelContext_7->tile_0)[at_3][0U]) , (*kernelContext_7->operands_0)[first_1 + 192U], _S67);
    (*sums_1)[0U] = _S72;
    float4 _S73 = fma(float4(_S70[0U]) , _S71, _S68);
    (*sums_1)[1U] = _S73;
    float4 _S74 = (*kernelContext_7->operands_0)[first_1 + 208U];
    float4 _S75 = fma(float4(_S69[1U]) , (*kernelContext_7->operands_0)[first_1 + 208U], _S72);
    (*sums_1)[0U] = _S75;
    float4 _S76 = fma(float4(_S70[1U]) , _S74, _S73);
    (*sums_1)[1U] = _S76;
    float4 _S77 = (*kernelContext_7->operands_0)[first_1 + 224U];
    float4 _S78 = fma(float4(_S69[2U]) , (*kernelContext_7->operands_0)[first_1 + 224U], _S75);
    (*sums_1)[0U] = _S78;
    float4 _S79 = fma(float4(_S70[2U]) , _S77, _S76);
    (*sums_1)[1U] = _S79;
    float4 _S80 = (*kernelContext_7->operands_0)[first_1 + 240U];
    (*sums_1)[0U] = fma(float4(_S69[3U]) , (*kernelContext_7->operands_0)[first_1 + 240U], _S78);
    (*sums_1)[1U] = fma(float4(_S70[3U]) , _S80, _S79);
    return;
}

void add_values_0(const AttentionTask_0 thread* task_2, uint thread_0, uint start_0, KernelContext_0 thread* kernelContext_8)
{
    bool _S81;
    uint _S82 = thread_0 / 16U * 2U;
    uint _S83 = thread_0 % 16U;
    uint _S84 = task_2->end_0;
    uint _S85 = (min(128U, task_2->end_0 - start_0) + 32U - 1U) / 32U;
    bool _S86;
    if((task_2->is_fresh_0) != 0U)
    {
        _S86 = start_0 == (task_2->first_0);
    }
    else
    {
        _S86 = false;
    }
    ulong _S87;
    if((start_0 + 128U) < _S84)
    {
        _S87 = task_2->sums_0;
    }
    else
    {
        _S87 = task_2->out_0;
    }
    packed_float4 device* _S88 = (packed_float4 device*)_S87;
    uint first_2 = 0U;
    for(;;)
    {
        uint _S89 = task_2->value_size_0;
        if(first_2 < (task_2->value_size_0))
        {
        }
        else
        {
            break;
        }
        uint dimension_1 = first_2 + 4U * _S83;
        uint _S90 = (_S82 * _S89 + dimension_1) / 4U;
        bool _S91 = dimension_1 < _S89;
        float4 _S92 = float4(0.0) ;
        thread array<float4, int(2)> sums_2;
        sums_2[int(0)] = _S92;
        sums_2[int(1)] = _S92;
        for(;;)
        {
            for(;;)
            {
                for(;;)
                {
                    bool _S93;
                    if(_S86)
                    {
                        _S93 = true;
                    }
                    else
                    {
                        _S93 = !_S91;
                    }
                    bool _S94;
                    if(_S93)
                    {
                        _S94 = true;
                    }
                    else
                    {
                        _S94 = _S82 >= (task_2->count_0);
                    }
                    if(_S94)
                    {
                        break;
                    }
                    sums_2[0U] = float4(*((packed_float4 device*)task_2->sums_0 + _S90 + 0U)) ;
                    break;
                }
                break;
            }
            for(;;)
            {
                for(;;)
                {
                    bool _S95;
                    if(_S86)
                    {
                        _S95 = true;
                    }
                    else
                    {
                        _S95 = !_S91;
                    }
                    bool _S96;
                    if(_S95)
                    {
                        _S96 = true;
                    }
                    else
                    {
                        _S96 = (_S82 + 1U) >= (task_2->count_0);
                    }
                    if(_S96)
                    {
                        break;
                    }
                    sums_2[1U] = float4(*((packed_float4 device*)task_2->sums_0 + _S90 + _S89 / 4U)) ;
                    break;
                }
                break;
            }
            break;
        }
        uint page_0 = 0U;
        for(;;)
        {
            if(page_0 < _S85)
            {
            }
            else
            {
                break;
            }
            thread array<float4, int(2)> values_0;
            values_0[int(0)] = _S92;
            values_0[int(1)] = _S92;
            uint _S97 = start_0 + page_0 * 32U;
            uint position_3 = _S97 + thread_0 / 16U;
            if(_S91)
            {
                float4 _S98 = PagedCache_read_values_0(task_2, position_3, dimension_1, kernelContext_8);
                values_0[0U] = _S98;
            }
            uint position_4 = _S97 + 16U + thread_0 / 16U;
            if(_S91)
            {
                float4 _S99 = PagedCache_read_values_0(task_2, position_4, dimension_1, kernelContext_8);
                values_0[1U] = _S99;
            }
            threadgroup_barrier(mem_flags::mem_threadgroup);
            (*kernelContext_8->operands_0)[thread_0] = values_0[0U];
            (*kernelContext_8->operands_0)[256U + thread_0] = values_0[1U];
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
                add_segment_0(_S82, 2U * page_0 + i_0, 256U * i_0 + _S83, &sums_2, kernelContext_8);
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
                    bool _S100 = !_S91;
                    _S81 = _S100;
                    bool _S101;
                    if(_S100)
                    {
                        _S101 = true;
                    }
                    else
                    {
                        _S101 = _S82 >= (task_2->count_0);
                    }
                    if(_S101)
                    {
                        break;
                    }
                    *(_S88 + _S90 + 0U) = packed_float4(sums_2[0U]) ;
                    break;
                }
                break;
            }
            for(;;)
            {
                for(;;)
                {
                    bool _S102;
                    if(_S81)
                    {
                        _S102 = true;
                    }
                    else
                    {
                        _S102 = (_S82 + 1U) >= (task_2->count_0);
                    }
                    if(_S102)
                    {
                        break;
                    }
                    *(_S88 + _S90 + _S89 / 4U) = packed_float4(sums_2[1U]) ;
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

void add_weights_0(uint thread_1, float2 thread* totals_0, KernelContext_0 thread* kernelContext_9)
{
    uint _S103 = thread_1 / 8U;
    uint _S104 = thread_1 % 8U;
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
        uint at_4 = _S103 * 33U + 4U * segment_1;
        float shrink_2 = (*kernelContext_9->shrinks_0)[_S103 * 8U + segment_1];
        float _S105 = safe_shrink_0((*totals_0).x, (*kernelContext_9->shrinks_0)[_S103 * 8U + segment_1], kernelContext_9);
        float _S106 = safe_shrink_0((*totals_0).y, shrink_2, kernelContext_9);
        *totals_0 = float2(_S105, _S106);
        float4 weights_0 = (*kernelContext_9->tile_0)[at_4 + _S104 / 2U];
        float2 _S107;
        if((_S104 % 2U) == 0U)
        {
            _S107 = weights_0.xy;
        }
        else
        {
            _S107 = weights_0.zw;
        }
        *totals_0 = *totals_0 + _S107;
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
    float _S108 = fma(twos_0, (as_type<float>((3049242254U))), fma(twos_0, (as_type<float>((3207688704U))), x_0));
    float _S109 = (as_type<float>((int(985008993))));
    float _S110 = (as_type<float>((1065353216U)));
    return fma(fma(fma(fma(fma(fma(_S109, _S108, (as_type<float>((1007192201U)))), _S108, (as_type<float>((1026206379U)))), _S108, (as_type<float>((1042983595U)))), _S108, (as_type<float>((1056964608U)))), _S108, _S110), _S108, _S110) * (as_type<float>(((rounded_0 + 127U) << 23U)));
}

void soften_tile_0(uint thread_2, float thread* reference_0, KernelContext_0 thread* kernelContext_10)
{
    uint own_0 = thread_2 % 8U;
    uint at_5 = thread_2 / 8U * 33U + 4U * own_0;
    float4 most_0 = max(max((*kernelContext_10->tile_0)[at_5], (*kernelContext_10->tile_0)[at_5 + 1U]), max((*kernelContext_10->tile_0)[at_5 + 2U], (*kernelContext_10->tile_0)[at_5 + 3U]));
    (*kernelContext_10->largest_scores_0)[thread_2] = max(max(most_0.x, most_0.y), max(most_0.z, most_0.w));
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
        float _S111 = max((*kernelContext_10->largest_scores_0)[first_3], (*kernelContext_10->largest_scores_0)[first_3 + 2U - 1U]);
        float moved_0;
        if((_S111 - *reference_0) > 8.0)
        {
            moved_0 = _S111;
        }
        else
        {
            moved_0 = *reference_0;
        }
        if(segment_2 <= own_0)
        {
            float _S112;
            if(segment_2 == own_0)
            {
                _S112 = *reference_0;
            }
            else
            {
                _S112 = moved_0;
            }
            before_0 = _S112;
            after_0 = moved_0;
        }
        *reference_0 = moved_0;
        segment_2 = segment_2 + 2U;
    }
    (*kernelContext_10->shrinks_0)[thread_2] = softmax_exp_0(before_0 - after_0);
    uint i_1 = at_5;
    for(;;)
    {
        if(i_1 < (at_5 + 4U))
        {
        }
        else
        {
            break;
        }
        float4 x_1 = (*kernelContext_10->tile_0)[i_1] - float4(after_0) ;
        (*kernelContext_10->tile_0)[i_1] = float4(softmax_exp_0(x_1.x), softmax_exp_0(x_1.y), softmax_exp_0(x_1.z), softmax_exp_0(x_1.w));
        i_1 = i_1 + 1U;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}

void PagedCache_read_keys_0(const AttentionTask_0 thread* task_3, uint position_5, uint dimension_2, array<float4, int(4)> thread* keys_0, KernelContext_0 thread* kernelContext_11)
{
    uint _S113 = position_5 % 32U;
    int _S114 = int(task_3->end_0 - position_5);
    float4 _S115 = PagedCache_read_0(task_3, position_5, dimension_2 * 32U + _S113, _S114, kernelContext_11);
    (*keys_0)[0U] = _S115;
    float4 _S116 = PagedCache_read_0(task_3, position_5, (dimension_2 + 1U) * 32U + _S113, _S114, kernelContext_11);
    (*keys_0)[1U] = _S116;
    float4 _S117 = PagedCache_read_0(task_3, position_5, (dimension_2 + 2U) * 32U + _S113, _S114, kernelContext_11);
    (*keys_0)[2U] = _S117;
    float4 _S118 = PagedCache_read_0(task_3, position_5, (dimension_2 + 3U) * 32U + _S113, _S114, kernelContext_11);
    (*keys_0)[3U] = _S118;
    return;
}

float safe_float_1(uint bits_6, KernelContext_0 thread* kernelContext_12)
{
    require_within_0(bits_6, int(-32), int(32), kernelContext_12);
    return (as_type<float>((bits_6)));
}

void require_within_1(uint bits_7, int low_2, int high_2, KernelContext_0 thread* kernelContext_13)
{
    kernelContext_13->has_met_hazard_0 = (kernelContext_13->has_met_hazard_0) | (((bits_7 << 1U) != 0U) & (is_outside_0(bits_7, low_2, high_2)));
    return;
}

bool PagedCache_sees_0(const AttentionTask_0 thread* task_4, uint query_1, uint position_6)
{
    uint _S119 = task_4->position_0;
    uint _S120 = (task_4->skipped_0 + query_1) / task_4->group_0;
    uint own_1 = _S119 + _S120;
    bool _S121;
    if(position_6 < (task_4->end_0))
    {
        _S121 = position_6 <= own_1;
    }
    else
    {
        _S121 = false;
    }
    if(_S121)
    {
        _S121 = (own_1 - position_6) < (task_4->window_0);
    }
    else
    {
        _S121 = false;
    }
    return _S121;
}

void score_tile_0(const AttentionTask_0 thread* task_5, uint thread_3, uint start_1, KernelContext_0 thread* kernelContext_14)
{
    uint column_0 = thread_3 % 32U;
    uint _S122 = thread_3 / 32U * 4U;
    uint _S123 = start_1 + 4U * column_0;
    uint _S124 = min(thread_3 / 8U, task_5->count_0 - 1U);
    float4 _S125 = float4(0.0) ;
    thread array<float4, int(4)> sums_3;
    sums_3[int(0)] = _S125;
    sums_3[int(1)] = _S125;
    sums_3[int(2)] = _S125;
    sums_3[int(3)] = _S125;
    uint first_4 = 0U;
    for(;;)
    {
        uint _S126 = task_5->key_size_0;
        if(first_4 < (task_5->key_size_0))
        {
        }
        else
        {
            break;
        }
        thread array<float4, int(4)> keys_1;
        PagedCache_read_keys_0(task_5, _S123, first_4 + _S122, &keys_1, kernelContext_14);
        float4 _S127 = safe_floats_0(load_words_0(task_5->queries_0 + ulong(4U * (_S124 * _S126 + first_4 + thread_3 % 8U * 4U))), kernelContext_14);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        (*kernelContext_14->tile_0)[_S122 * 33U + column_0] = keys_1[0U];
        uint _S128 = _S122 + 1U;
        (*kernelContext_14->tile_0)[_S128 * 33U + column_0] = keys_1[1U];
        uint _S129 = _S122 + 2U;
        (*kernelContext_14->tile_0)[_S129 * 33U + column_0] = keys_1[2U];
        uint _S130 = _S122 + 3U;
        (*kernelContext_14->tile_0)[_S130 * 33U + column_0] = keys_1[3U];
        (*kernelContext_14->operands_0)[thread_3] = _S127;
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
            queries_1[0U] = (*kernelContext_14->operands_0)[_S122 * 8U + four_0];
            queries_1[1U] = (*kernelContext_14->operands_0)[_S128 * 8U + four_0];
            queries_1[2U] = (*kernelContext_14->operands_0)[_S129 * 8U + four_0];
            queries_1[3U] = (*kernelContext_14->operands_0)[_S130 * 8U + four_0];
            uint _S131 = 4U * four_0;
            float4 _S132 = (*kernelContext_14->tile_0)[_S131 * 33U + column_0];
            float4 _S133 = fma(float4(queries_1[0U].x) , (*kernelContext_14->tile_0)[_S131 * 33U + column_0], sums_3[0U]);
            sums_3[0U] = _S133;
            float4 _S134 = fma(float4(queries_1[1U].x) , _S132, sums_3[1U]);
            sums_3[1U] = _S134;
            float4 _S135 = fma(float4(queries_1[2U].x) , _S132, sums_3[2U]);
            sums_3[2U] = _S135;
            float4 _S136 = fma(float4(queries_1[3U].x) , _S132, sums_3[3U]);
            sums_3[3U] = _S136;
            float4 _S137 = (*kernelContext_14->tile_0)[(_S131 + 1U) * 33U + column_0];
            float4 _S138 = fma(float4(queries_1[0U].y) , (*kernelContext_14->tile_0)[(_S131 + 1U) * 33U + column_0], _S133);
            sums_3[0U] = _S138;
            float4 _S139 = fma(float4(queries_1[1U].y) , _S137, _S134);
            sums_3[1U] = _S139;
            float4 _S140 = fma(float4(queries_1[2U].y) , _S137, _S135);
            sums_3[2U] = _S140;
            float4 _S141 = fma(float4(queries_1[3U].y) , _S137, _S136);
            sums_3[3U] = _S141;
            float4 _S142 = (*kernelContext_14->tile_0)[(_S131 + 2U) * 33U + column_0];
            float4 _S143 = fma(float4(queries_1[0U].z) , (*kernelContext_14->tile_0)[(_S131 + 2U) * 33U + column_0], _S138);
            sums_3[0U] = _S143;
            float4 _S144 = fma(float4(queries_1[1U].z) , _S142, _S139);
            sums_3[1U] = _S144;
            float4 _S145 = fma(float4(queries_1[2U].z) , _S142, _S140);
            sums_3[2U] = _S145;
            float4 _S146 = fma(float4(queries_1[3U].z) , _S142, _S141);
            sums_3[3U] = _S146;
            float4 _S147 = (*kernelContext_14->tile_0)[(_S131 + 3U) * 33U + column_0];
            sums_3[0U] = fma(float4(queries_1[0U].w) , (*kernelContext_14->tile_0)[(_S131 + 3U) * 33U + column_0], _S143);
            sums_3[1U] = fma(float4(queries_1[1U].w) , _S147, _S144);
            sums_3[2U] = fma(float4(queries_1[2U].w) , _S147, _S145);
            sums_3[3U] = fma(float4(queries_1[3U].w) , _S147, _S146);
            four_0 = four_0 + 1U;
        }
        first_4 = first_4 + 32U;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    float _S148 = safe_float_1((as_type<uint>((task_5->scale_0))), kernelContext_14);
    require_within_1((as_type<uint>((sums_3[0U].x))), int(-64), int(64), kernelContext_14);
    thread float4 scores_0;
    bool _S149 = PagedCache_sees_0(task_5, _S122, _S123);
    float _S150;
    if(_S149)
    {
        _S150 = sums_3[0U].x * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_0.x = _S150;
    require_within_1((as_type<uint>((sums_3[0U].y))), int(-64), int(64), kernelContext_14);
    uint _S151 = _S123 + 1U;
    bool _S152 = PagedCache_sees_0(task_5, _S122, _S151);
    if(_S152)
    {
        _S150 = sums_3[0U].y * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_0.y = _S150;
    require_within_1((as_type<uint>((sums_3[0U].z))), int(-64), int(64), kernelContext_14);
    uint _S153 = _S123 + 2U;
    bool _S154 = PagedCache_sees_0(task_5, _S122, _S153);
    if(_S154)
    {
        _S150 = sums_3[0U].z * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_0.z = _S150;
    require_within_1((as_type<uint>((sums_3[0U].w))), int(-64), int(64), kernelContext_14);
    uint _S155 = _S123 + 3U;
    bool _S156 = PagedCache_sees_0(task_5, _S122, _S155);
    if(_S156)
    {
        _S150 = sums_3[0U].w * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_0.w = _S150;
    (*kernelContext_14->tile_0)[_S122 * 33U + column_0] = scores_0;
    require_within_1((as_type<uint>((sums_3[1U].x))), int(-64), int(64), kernelContext_14);
    thread float4 scores_1;
    uint _S157 = _S122 + 1U;
    bool _S158 = PagedCache_sees_0(task_5, _S157, _S123);
    if(_S158)
    {
        _S150 = sums_3[1U].x * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_1.x = _S150;
    require_within_1((as_type<uint>((sums_3[1U].y))), int(-64), int(64), kernelContext_14);
    bool _S159 = PagedCache_sees_0(task_5, _S157, _S151);
    if(_S159)
    {
        _S150 = sums_3[1U].y * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_1.y = _S150;
    require_within_1((as_type<uint>((sums_3[1U].z))), int(-64), int(64), kernelContext_14);
    bool _S160 = PagedCache_sees_0(task_5, _S157, _S153);
    if(_S160)
    {
        _S150 = sums_3[1U].z * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_1.z = _S150;
    require_within_1((as_type<uint>((sums_3[1U].w))), int(-64), int(64), kernelContext_14);
    bool _S161 = PagedCache_sees_0(task_5, _S157, _S155);
    if(_S161)
    {
        _S150 = sums_3[1U].w * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_1.w = _S150;
    (*kernelContext_14->tile_0)[_S157 * 33U + column_0] = scores_1;
    require_within_1((as_type<uint>((sums_3[2U].x))), int(-64), int(64), kernelContext_14);
    thread float4 scores_2;
    uint _S162 = _S122 + 2U;
    bool _S163 = PagedCache_sees_0(task_5, _S162, _S123);
    if(_S163)
    {
        _S150 = sums_3[2U].x * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_2.x = _S150;
    require_within_1((as_type<uint>((sums_3[2U].y))), int(-64), int(64), kernelContext_14);
    bool _S164 = PagedCache_sees_0(task_5, _S162, _S151);
    if(_S164)
    {
        _S150 = sums_3[2U].y * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_2.y = _S150;
    require_within_1((as_type<uint>((sums_3[2U].z))), int(-64), int(64), kernelContext_14);
    bool _S165 = PagedCache_sees_0(task_5, _S162, _S153);
    if(_S165)
    {
        _S150 = sums_3[2U].z * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_2.z = _S150;
    require_within_1((as_type<uint>((sums_3[2U].w))), int(-64), int(64), kernelContext_14);
    bool _S166 = PagedCache_sees_0(task_5, _S162, _S155);
    if(_S166)
    {
        _S150 = sums_3[2U].w * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_2.w = _S150;
    (*kernelContext_14->tile_0)[_S162 * 33U + column_0] = scores_2;
    require_within_1((as_type<uint>((sums_3[3U].x))), int(-64), int(64), kernelContext_14);
    thread float4 scores_3;
    uint _S167 = _S122 + 3U;
    bool _S168 = PagedCache_sees_0(task_5, _S167, _S123);
    if(_S168)
    {
        _S150 = sums_3[3U].x * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_3.x = _S150;
    require_within_1((as_type<uint>((sums_3[3U].y))), int(-64), int(64), kernelContext_14);
    bool _S169 = PagedCache_sees_0(task_5, _S167, _S151);
    if(_S169)
    {
        _S150 = sums_3[3U].y * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_3.y = _S150;
    require_within_1((as_type<uint>((sums_3[3U].z))), int(-64), int(64), kernelContext_14);
    bool _S170 = PagedCache_sees_0(task_5, _S167, _S153);
    if(_S170)
    {
        _S150 = sums_3[3U].z * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_3.z = _S150;
    require_within_1((as_type<uint>((sums_3[3U].w))), int(-64), int(64), kernelContext_14);
    bool _S171 = PagedCache_sees_0(task_5, _S167, _S155);
    if(_S171)
    {
        _S150 = sums_3[3U].w * _S148;
    }
    else
    {
        _S150 = -3.00000000549775576e+38;
    }
    scores_3.w = _S150;
    (*kernelContext_14->tile_0)[_S167 * 33U + column_0] = scores_3;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}

struct Softmax_0
{
    array<float, int(16)> totals_1;
    float reference_1;
};

void run_attention_0(const AttentionTask_0 thread* task_6, uint thread_4, KernelContext_0 thread* kernelContext_15)
{
    uint query_2 = thread_4 / 8U;
    uint own_2 = thread_4 % 8U;
    uint _S172 = task_6->count_0;
    Softmax_0 device* softmax_0 = (Softmax_0 device*)task_6->softmaxes_0 + min(query_2, task_6->count_0 - 1U);
    thread float reference_2 = -1.00000001504746622e+30;
    thread float2 totals_2 = float2(int2(int(0)) );
    if((task_6->is_fresh_0) == 0U)
    {
        reference_2 = softmax_0->reference_1;
        uint _S173 = 2U * own_2;
        totals_2 = float2(softmax_0->totals_1[_S173], softmax_0->totals_1[_S173 + 1U]);
    }
    uint start_2 = task_6->first_0;
    for(;;)
    {
        if(start_2 < (task_6->end_0))
        {
        }
        else
        {
            break;
        }
        score_tile_0(task_6, thread_4, start_2, kernelContext_15);
        soften_tile_0(thread_4, &reference_2, kernelContext_15);
        add_weights_0(thread_4, &totals_2, kernelContext_15);
        add_values_0(task_6, thread_4, start_2, kernelContext_15);
        start_2 = start_2 + 128U;
    }
    if(query_2 >= _S172)
    {
        return;
    }
    uint _S174 = 2U * own_2;
    softmax_0->totals_1[_S174] = totals_2.x;
    softmax_0->totals_1[_S174 + 1U] = totals_2.y;
    if(own_2 == 0U)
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

bool begin_task_0(uint task_7, uint thread_5, KernelContext_0 thread* kernelContext_16)
{
    if(thread_5 == 0U)
    {
        Mark_0 device* mark_0 = (Mark_0 device*)kernelContext_16->launch_0->marks_0 + task_7;
        uint _S175 = mark_0->is_claimed_1;
        *kernelContext_16->is_claimed_0 = mark_0->is_claimed_1;
        if(_S175 == 0U)
        {
            mark_0->progress_0 = 1U;
        }
        atomic_store_explicit(kernelContext_16->declines_0, 0U, memory_order_relaxed);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return (*kernelContext_16->is_claimed_0) == 0U;
}

void end_task_0(uint task_8, uint thread_6, KernelContext_0 thread* kernelContext_17)
{
    if(kernelContext_17->has_met_hazard_0)
    {
        uint _S176 = atomic_fetch_or_explicit(kernelContext_17->declines_0, 1U, memory_order_relaxed);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if(thread_6 == 0U)
    {
        uint _S177 = atomic_load_explicit(kernelContext_17->declines_0, memory_order_relaxed);
        uint _S178;
        if(_S177 != 0U)
        {
            _S178 = 3U;
        }
        else
        {
            _S178 = 2U;
        }
        ((Mark_0 device*)kernelContext_17->launch_0->marks_0 + task_8)->progress_0 = _S178;
    }
    return;
}

[[kernel]] void attend(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 group_1 [[threadgroup_position_in_grid]], Launch_0 constant* launch_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_18;
    (&kernelContext_18)->launch_0 = launch_1;
    threadgroup uint is_claimed_2;
    (&kernelContext_18)->is_claimed_0 = &is_claimed_2;
    threadgroup atomic<uint> declines_1;
    (&kernelContext_18)->declines_0 = &declines_1;
    threadgroup array<float4, int(512)> operands_1;
    (&kernelContext_18)->operands_0 = &operands_1;
    threadgroup array<float, int(256)> shrinks_1;
    (&kernelContext_18)->shrinks_0 = &shrinks_1;
    threadgroup array<float4, int(1056)> tile_1;
    (&kernelContext_18)->tile_0 = &tile_1;
    threadgroup array<float, int(256)> largest_scores_1;
    (&kernelContext_18)->largest_scores_0 = &largest_scores_1;
    (&kernelContext_18)->has_met_hazard_0 = false;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    uint _S179 = group_1.x;
    bool _S180 = begin_task_0(_S179, sv_groupindex_0, &kernelContext_18);
    if(!_S180)
    {
        return;
    }
    thread AttentionTask_0 _S181 = *((AttentionTask_0 device*)(&kernelContext_18)->launch_0->tasks_0 + _S179);
    run_attention_0(&_S181, sv_groupindex_0, &kernelContext_18);
    end_task_0(_S179, sv_groupindex_0, &kernelContext_18);
    return;
}

