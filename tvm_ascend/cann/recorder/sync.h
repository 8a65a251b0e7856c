// Issues instructions, with the synchronisation that the vendor's compiler and the chip supply.
#pragma once

#include "program.h"

namespace tvm_ascend::kernel {

// Unless its auto-sync is off, the vendor's compiler orders the vector unit's instructions among
// themselves, and the scalar unit's accesses behind all others. Every other order is the kernel's
// own business.
void Emit(const Instruction& instruction);

// What is issued to `target` from now on follows all that has been issued to `source`.
void Order(Pipe source, Pipe target);
void EmitControl(Opcode opcode, std::vector<std::pair<Param, int64_t>> params);
void CheckFlags();  // at the end of a block

void CloseQueues();                                      // likewise
void FinishMatmuls(std::span<Program> vector_programs);  // once a cube core's vector cores have run

}  // namespace tvm_ascend::kernel
