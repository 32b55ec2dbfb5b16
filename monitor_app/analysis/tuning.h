/* SPDX-License-Identifier: Apache-2.0 */
/* The numbers that the diagnosis was tuned with. Weights of evidence are natural logarithms of odds. */
#ifndef MONITOR_TUNING_H
#define MONITOR_TUNING_H

/* Inference */
#define FAULT_SIZES 6        /* tried for each part, in a geometric row */
#define TASK_WEIGHT 10.0F    /* the most that one task can say, which is too little to blame a part */
#define FAULT_COST 3.4F      /* of any fault, beside the log of the number of parts of its kind */
#define WIDE_COST 2.3F       /* more for a host, a switch or a bundle */
#define EVERYWHERE_COST 6.9F /* instead, for the whole fabric or cluster */
#define PARTIAL_COST 2.3F    /* more for a fault that strikes only some flows */
#define FAULT_BAR 5.0F       /* what a fault must add to the score, beyond its cost */
#define RIVAL_MARGIN 5.7F    /* a part that comes within 1 in 300 of a fault is its rival */
#define SURE_REACH 0.999F    /* of the tasks of a part that is known without traces */
#define TRACED_REACH 0.99F   /* of a traced part's, some of whose paths are stale */
#define HALF_REACH 0.55F     /* a member of a small bond */
#define SMALL_REACH 0.15F    /* a black hole, or a member of a large bond */
#define STRAY_WEIGHT \
    2.0F /* this much of a task's evidence is no reason to try its parts; half for slight loss */
#define HEALTHY_WEIGHT 0.03F /* the least that a healthy task says against them */
#define MOST_FAULTS 1024     /* of one test in one turn */

/* Loss. Rates are in units of thresholds.loss unless they say otherwise. */
#define SUDDEN_TURNS 3 /* the memories of the three tests; a burst lasts two turns */
#define STEADY_TURNS 24
#define SLIGHT_TURNS 128
#define LEAST_LOSS 0.5         /* the smallest size, and the least estimate that is raised */
#define LOSS_SHAPE 3.0F        /* of the gamma law by which a task's rate differs from its fault's */
#define SLIGHT_LOSS_SHAPE 9.0F /* narrower, since that test needs all its power */
#define LEAST_BACKGROUND 0.05
#define MOST_BACKGROUND 0.3    /* inside a domain; loss beyond it is a fault even if it is everywhere */
#define BACKGROUND_MARGIN 1.05 /* beside two standard errors of its estimate */
#define SUDDEN_LOSS_RATE 0.03  /* a share of the probes, in each of SUDDEN_TURNS */
#define BURST_TURNS 4          /* the worst turns, which count only as much as the next */
#define SURE_LOSS 20.0         /* the weight that the rest must have */
#define DOUBTFUL_LOSS 8.0      /* with half as many turns held down, to keep the verdict from GOOD */
#define GONE_LOSS 8.0          /* that the loss has stopped */
#define DEAD_TURNS 2
#define LASTING_LOSS_TURNS 8 /* of 32, on a task that nothing explains */

/* Delay */
#define MEDIAN_TURNS 5    /* a median of this many ignores a burst */
#define LEARNING_TURNS 32 /* after which a baseline may fall, and never rises */
#define DELAY_SIZE_STEP 2.5F
#define DELAY_BREADTH 0.4F    /* by this share a task's delay differs from its fault's */
#define DELAY_DEVIATIONS 4.5F /* of healthy peers, that a fault must reach */
#define OFFSET_FACTOR 1.4F    /* healthy links differ more from each other than from their past */
#define PEER_GAP 0.12         /* a gap of this share ends the group of healthy peers */
#define SLOW_TURNS 7          /* of the last 8 */
#define FLAPPING_TURNS 10     /* or of the last 32 */
#define CONGESTED_TURNS 28    /* of the last 32, where a job is running */
#define LOADED_TURNS 3        /* a rise of the counters holds this long, since they are read once a second */
#define CROWD_SHARE 8         /* a delay that one in this many like parts has is no fault, */
#define CROWD_LEAST 4         /* if they are this many */
#define CROWD_CEILING 3.0F    /* a multiple of their usual delay that is a fault again */

/* Incidents */
#define RIVAL_TURNS 8 /* a fault waits this long for its rivals to drop out */
#define UNEXPLAINED_TURNS 10
#define LINGERING_TURNS 8 /* a doubt of loss that outlasted a burst holds this long */
#define WORSE_FACTOR 6.0F /* a fault this much larger than an incident on its tasks is another */
#define MOST_RELAPSES 3   /* each doubles the time to clear */
#define RELAPSE_MEMORY 16 /* in units of clear_turns */
#define STALLED_TURNS 3   /* of 8, in which a task lost probes and an agent was held up, are a doubt */
#define FIREWALL_TURNS 5  /* a refusal holds this long, since hosts ration ICMP */

/* Paths */
#define RETRACE_PAUSE_TURNS 32
#define RETRACES_PER_TURN 256
#define SETTLING_TURNS 4     /* a link that its paths have left must stay empty this long */
#define SWITCH_WAIT_TURNS 40 /* or this long, while paths are leaving the rest of its switch */
#define SURE_DEPARTURES 9.2  /* the weight against their having left by chance */
#define MOVE_MEMORY_TURNS 2000

#endif
