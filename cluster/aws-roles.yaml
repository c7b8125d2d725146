AWSTemplateFormatVersion: "2010-09-09"
Description: The instance profiles that densedet's launcher.yaml names. Ray's own default role cannot give workers one.

Parameters:
  Bucket:
    Type: String
    Description: The bucket that holds the photos and takes the results.

Resources:
  Reading:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket", "s3:GetObject"]
            Resource: [!Sub "arn:${AWS::Partition}:s3:::${Bucket}", !Sub "arn:${AWS::Partition}:s3:::${Bucket}/*"]
          - Effect: Allow
            Action: ["ecr:GetAuthorizationToken", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
            Resource: "*"

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: ec2.amazonaws.com } }]
      ManagedPolicyArns: [!Ref Reading]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: ec2.amazonaws.com } }]
      ManagedPolicyArns: [!Ref Reading]
      Policies:
        - PolicyName: drive
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                Resource: !Sub "arn:${AWS::Partition}:s3:::${Bucket}/*"
              - Effect: Allow
                Action: ["ec2:DescribeInstances", "ec2:DescribeInstanceTypes", "ec2:RunInstances"]
                Resource: "*"
              - Effect: Allow
                Action: "ec2:CreateTags"
                Resource: "*"
                Condition: { StringEquals: { "ec2:CreateAction": RunInstances } }
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: { StringEquals: { "aws:ResourceTag/ray-cluster-name": densedet } }
              - Effect: Allow
                Action: "iam:PassRole"
                Resource: !GetAtt WorkerRole.Arn
              - Effect: Allow # to resolve the launcher's ImageId
                Action: "ssm:GetParameters"
                Resource: !Sub "arn:${AWS::Partition}:ssm:*::parameter/aws/service/deeplearning/*"

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: { InstanceProfileName: densedet-worker, Roles: [!Ref WorkerRole] }

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: { InstanceProfileName: densedet-head, Roles: [!Ref HeadRole] }
