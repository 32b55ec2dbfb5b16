# Draws sweep.svg from sweep.tsv, in the working directory.
set terminal svg size 900,380 font "sans,12" background "white"
set output "sweep.svg"
set multiplot layout 1,2
set logscale x 2
set logscale y 10
set grid
set key bottom right
set xlabel "Bytes in each write"
set ylabel "MiB/s"
set xrange [6:90000000]
set yrange [1:300000]
set xtics ("8" 8, "512" 512, "32 Ki" 32768, "2 Mi" 2097152, "64 Mi" 67108864)
set style data linespoints
set title "Shared memory"
plot "sweep.tsv" using 1:2 title "HcommNicMemAlloc", "" using 1:3 title "heap", "" using 1:4 title "UCX tag\\_bw"
set title "TCP on loopback"
plot "sweep.tsv" using 1:5 title "socket plugin", "" using 1:6 title "bare socket", "" using 1:7 title "UCX tag\\_bw"
unset multiplot
