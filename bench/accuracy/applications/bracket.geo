// A block with a bore and a socket, meshed with n elements to the unit of length.
SetFactory("OpenCASCADE");
Box(1) = {0, 0, 0, 2, 1, 0.5};
Cylinder(2) = {0.5, 0.5, -1, 0, 0, 2, 0.25};
Sphere(3) = {1.5, 0.5, 0.5, 0.3};
BooleanDifference(4) = { Volume{1}; Delete; }{ Volume{2, 3}; Delete; };
Mesh.MeshSizeMax = 1 / {n};
