#pragma once

/* viewer/src/svg_controls.js, which viewer/embed.py turns into C. */
extern const char svg_controls[];
