// Glass and metal marbles on a floor, under a soft light.
#version 3.7;
global_settings { assumed_gamma 1 max_trace_level 8 }
camera { location <0, 5, -11> look_at <0, 0, -1> }
light_source { <-8, 12, -6> rgb 1 area_light 3 * x, 3 * z, 5, 5 }
sky_sphere { pigment { gradient y color_map { [0 rgb 0.9] [1 rgb <0.2, 0.4, 0.9>] } } }
plane { y, 0 pigment { granite scale 3 } finish { reflection 0.1 } }
#declare Dice = seed(1);
#for (I, 0, 99)
  sphere {
    <1.3 * mod(I, 10) - 6, 0.5, 1.3 * div(I, 10) - 5>, 0.5
    pigment { rgbf <rand(Dice), rand(Dice), rand(Dice), 0.9 * (mod(I, 3) = 0)> }
    finish { specular 0.6 reflection 0.25 }
    interior { ior 1.5 }
  }
#end
