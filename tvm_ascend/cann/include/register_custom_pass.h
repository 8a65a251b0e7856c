#pragma once

#include "register/register_custom_pass.h"
